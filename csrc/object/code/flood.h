/*
 * Works out the frame at each instruction of code that has no unwind tables. A frame is assumed at a place
 * where a function or a switch's case may begin, and carried along every path from there. It is kept only if
 * the code bears it out: each return finds the stack as it was at the entry, and paths that meet agree.
 */
#pragma once

#include "object/code/sweep.h"

/* It lasts until the next. */
struct shape_row {
    uint64_t address;
    uint64_t function; /* where that begins, or 0 if it is not known */
    struct shape shape;
    bool is_known;
};

typedef VECTOR(struct shape_row) shape_rows;

/* Appends rows, of which the last is the unknown that follows the code. False when memory runs out. */
bool flood(const struct code_stretch *input, shape_rows *rows);
