/* Address ranges that may overlap: add them, sort once, then search. A zeroed list is empty. */
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct span {
    uint64_t start;
    uint32_t size, value;
};

typedef VECTOR(struct span) span_list;

/* A range of 4 GiB or more is cut short. False when memory runs out. */
bool spans_add(span_list *spans, uint64_t start, uint64_t size, uint32_t value);
/* By start. Spans with one start keep their order. */
bool spans_sort(span_list *spans);
/* How many spans start at or before the address. */
size_t spans_rank(const span_list *spans, uint64_t address);
/* Of the spans that hold the address, the last one; it is looked for only a short way back. */
const struct span *spans_find(const span_list *spans, uint64_t address);
