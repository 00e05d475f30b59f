/* A code object's table of lines, in any of its three formats. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"
#include "bpf/runtime/python/layout.h"

struct line_run {
    uint32_t end;  /* the first unit of bytecode after it */
    uint32_t line; /* 0 if it has none */
};

typedef VECTOR(struct line_run) line_runs;

/* Leaves the runs empty if the table is damaged, or does not cover the `units`, where those are known. */
void py_lines_decode(struct cursor table, enum py_line_format format, uint32_t first_line, uint32_t units,
                     line_runs *runs);
/* 0 if it has none. */
uint32_t py_lines_find(const line_runs *runs, uint32_t unit);
