/* The memory that a process has written to. Reading the rest would be slow, and would give it page tables. */
#pragma once

#include "runtime/heap/heap.h"

/* Replaces the ranges, which are in order, and returns their bytes. */
uint64_t resident_list(pid_t pid, address_ranges *ranges);
/* Calls a function with each piece that can be read, until that returns false. False then, or with no memory.
 */
bool resident_read(struct reader *reader, const address_ranges *ranges,
                   bool (*take)(void *context, uint64_t address, const uint64_t *words, size_t size),
                   void *context);
