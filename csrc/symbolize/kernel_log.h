/*
 * Code that the kernel announced while it was being sampled (PERF_RECORD_KSYMBOL). A BPF program may be
 * gone by the time its frames are named. Safe from any thread; every function takes a NULL log.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kernel_log;

struct kernel_log *kernel_log_new(void);
struct kernel_log *kernel_log_ref(struct kernel_log *log);
void kernel_log_unref(struct kernel_log *log);
/* For code that appears, not for code that goes. The oldest entries make room for new ones. */
void kernel_log_add(struct kernel_log *log, uint64_t start, uint32_t size, const char *name);
/* The latest code at the address. */
bool kernel_log_find(struct kernel_log *log, uint64_t address, uint64_t *start, char *name, size_t size);
