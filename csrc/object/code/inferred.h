/* The frames of a file's code that has no unwind tables, worked out a stretch at a time. For one thread. */
#pragma once

#include "base/table.h"
#include "object/code/flood.h"
#include "object/elf/object.h"

struct stretch {
    shape_rows rows;           /* at least one */
    bool keeps_frame_pointers; /* most of its functions do */
};

/* A zeroed one is ready. */
struct inferred {
    struct table stretches;
    struct sections *file; /* both NULL until they are needed */
    struct symbols *symbols;
};

/*
 * What is known around an address in the gap from `start` to `end`; it covers the address's block. NULL if
 * that is not code, or memory has run out.
 */
const struct stretch *inferred_around(struct inferred *inferred, struct object *object, uint64_t start,
                                      uint64_t end, uint64_t address);
/* The last row that starts at or before an address; the first if there is none. */
const struct shape_row *inferred_row(const struct stretch *stretch, uint64_t address);
/* The start of the function that holds an address of that gap; the address itself if that is not known. */
uint64_t inferred_function(struct inferred *inferred, struct object *object, uint64_t start, uint64_t end,
                           uint64_t address);
/* The bounds of the code around an address that is known to be one function's. False if there is none. */
bool inferred_bounds(const struct stretch *stretch, uint64_t address, uint64_t *start, uint64_t *end);
void inferred_free(struct inferred *inferred);
