/* Names in the kernel, its modules and BPF programs. Nothing is read until an address is asked for. */
#pragma once

#include "symbolize/kallsyms.h"
#include "symbolize/kernel_log.h"
#include "symbolize/kernel_lookup.h"

/* Zeroed, it stands for the running kernel. */
struct kernel_names {
    struct kernel_log *log;
    struct kernel_lookup lookup;
    struct kallsyms table;
    indexed_ranges
        asked; /* the functions of its image that the kernel has named, sorted; each is at a place of: */
    VECTOR(char) asked_names;
    bool tried_lookup, is_saved;
    uint64_t read_at_ns;
    char text[KERNEL_LOOKUP_SIZE];
};

/* Takes names from a saved copy of kallsyms alone. False, with errno set, if it cannot be opened. */
bool kernel_names_use_file(struct kernel_names *names, const char *path);
void kernel_names_free(struct kernel_names *names);
void kernel_names_find(struct kernel_names *names, uint64_t address, struct answer *answer);
/* The address of a function, or 0. */
uint64_t kernel_names_address_of(struct kernel_names *names, const char *name);
