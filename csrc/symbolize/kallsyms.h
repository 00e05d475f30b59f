/* The kernel's symbols, from the text of /proc/kallsyms. */
#pragma once

#include "base/ranges.h"
#include "symbolize/answer.h"

struct kallsyms {
    indexed_ranges ranges; /* each value is an offset in `names` */
    VECTOR(char) names;    /* for each function: its name, then its module's, both ended by a NUL */
};

/* Reads to the end of the descriptor. Lines need not be sorted. Hidden addresses leave the table empty. */
void kallsyms_load(struct kallsyms *table, int fd);
void kallsyms_free(struct kallsyms *table);
bool kallsyms_find(const struct kallsyms *table, uint64_t address, struct answer *answer);
/* The address of a function, or 0. */
uint64_t kallsyms_address_of(const struct kallsyms *table, const char *name);
