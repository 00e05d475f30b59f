/* The line table of one unit. A zeroed one is empty. */
#pragma once

#include "base/ranges.h"
#include "object/dwarf/unit.h"
#include "object/source.h"

struct debug_lines {
    const struct debug_unit *unit;
    const char *folder; /* where the compiler ran */
    VECTOR(struct line_path) folders, files;
    indexed_ranges sequences;    /* each value is a position in `first_rows` */
    VECTOR(uint32_t) first_rows; /* of each sequence, and then the number of rows */
    VECTOR(struct line_row) rows;
};

/* Keeps what comes before any damage. Returns the bytes that it holds. */
uint64_t debug_lines_load(struct debug_lines *lines, const struct debug_unit *unit,
                          const struct debug_entry *root);
void debug_lines_free(struct debug_lines *lines);
/* Sets the frame's file and line. */
bool debug_lines_find(struct debug_lines *lines, uint64_t address, struct source_frame *frame);
/* The whole path of a file, by its number, or NULL. */
const char *debug_lines_file(struct debug_lines *lines, uint64_t number);
