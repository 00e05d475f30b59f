/* The tables that lead from bytecode and from optimized code to places in the source. */
#pragma once

#include "runtime/v8/reading.h"

struct v8_position {
    int32_t source;   /* in UTF-16 units; -1 if it is not known */
    int32_t inlining; /* -1 in the function itself */
};

struct v8_run {
    uint32_t start; /* in the code */
    struct v8_position position;
};

typedef VECTOR(struct v8_run) v8_runs;

struct v8_position v8_position_of(uint64_t packed);
/* Appends nothing if the object is no such table. */
void v8_runs_read(struct v8_reader *reader, uint64_t table, v8_runs *runs);
/* That of the last run that starts at or before an offset. */
struct v8_position v8_runs_find(const v8_runs *runs, uint64_t offset);
