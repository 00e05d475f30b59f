/*
 * The function table (pclntab) of a 64-bit program built by Go 1.18 or later. Stripping leaves it in place.
 * Only the pages that are asked about are read. An instance is for one thread.
 */
#pragma once

#include "base/cursor.h"
#include "object/elf/object.h"
#include "object/source.h"

enum go_function_flag {
    GO_TOP_FRAME = 1, /* the root of a stack */
    GO_SP_WRITE = 2,  /* moves the stack pointer in a way that its table does not tell */
    GO_ASSEMBLY = 4,
};

struct go_function {
    uint64_t start, end; /* `end` is the start of the next function, so it takes in the padding */
    uint8_t flags;
    const char *name; /* never NULL; lasts until the table is closed */
    uint64_t record;  /* the address of its entry in the table */
};

/* One step of a walk over a function: `value` holds from `start` up to `end`. */
struct go_range {
    uint64_t start, end;
    int32_t value;

    struct go_table *table;
    uint64_t next, limit;
    uint32_t steps;
};

/* NULL for a file that is not Go's. Holds a reference to the object. */
struct go_table *go_table_open(struct object *object);
void go_table_close(struct go_table *table);
/* The bytes that it holds in memory. */
uint64_t go_table_resident(const struct go_table *table);

/* False outside Go's code. The C functions that the Go linker lists have no ranges. */
bool go_table_find(struct go_table *table, uint64_t address, struct go_function *function);
/* The function at a position, from 0. False past the last. */
bool go_table_get(struct go_table *table, uint64_t position, struct go_function *function);
/*
 * Starts a walk whose values are how far the stack pointer lies below where it was on entry:
 *     for (struct go_range range = go_table_sp_ranges(table, &function); go_range_next(&range);)
 */
struct go_range go_table_sp_ranges(struct go_table *table, const struct go_function *function);
bool go_range_next(struct go_range *range);
/* Files, lines and inlined calls. The strings last until the table is closed. */
void go_table_frames(struct go_table *table, const struct go_function *function, uint64_t address,
                     struct source_frames *frames);
