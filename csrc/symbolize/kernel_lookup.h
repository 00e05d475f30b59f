/*
 * Asks the kernel to name one address, through a BPF program that formats it with %pS. That takes
 * microseconds and knows what was loaded a moment ago, where reading /proc/kallsyms takes a tenth of a
 * second.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KERNEL_LOOKUP_SIZE 768

struct kernel_lookup {
    int program, result;
};

/* False without the privileges for BPF, and before Linux 5.13. Close it in either case. */
bool kernel_lookup_open(struct kernel_lookup *lookup);
void kernel_lookup_close(struct kernel_lookup *lookup);
/* Writes "name+0xOFFSET/0xSIZE", with " [module]" after it if there is one, or else the bare address. */
bool kernel_lookup_run(const struct kernel_lookup *lookup, uint64_t address, char text[KERNEL_LOOKUP_SIZE]);
