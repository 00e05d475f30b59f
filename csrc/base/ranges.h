/* Address ranges that may overlap: add them, sort once, then search. A zeroed list is empty. */
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct indexed_range {
    uint64_t start;
    uint32_t size, value;
};

typedef VECTOR(struct indexed_range) indexed_ranges;

/* A range of 4 GiB or more is cut short. False when memory runs out. */
bool ranges_add(indexed_ranges *ranges, uint64_t start, uint64_t size, uint32_t value);
/* By start. Ranges with one start keep their order. */
bool ranges_sort(indexed_ranges *ranges);
/* How many ranges start at or before the address. */
size_t ranges_rank(const indexed_ranges *ranges, uint64_t address);
/* Of the ranges that hold the address, the last one; it is looked for only a short way back. */
const struct indexed_range *ranges_find(const indexed_ranges *ranges, uint64_t address);
