/* The functions of one unit, and the calls inlined into them. A zeroed table is empty. */
#pragma once

#include "object/dwarf/lines.h"

struct debug_scopes {
    struct debug_unit *unit;
    VECTOR(struct scope) scopes; /* in the order of their entries */
    indexed_ranges functions;    /* sorted; each value is a position in `scopes` */
    indexed_ranges calls;        /* the same for inlined calls, but in the order of their entries */
    struct table copies;         /* of names, once the unit's file is gone */
};

/* Returns the bytes that it holds. */
uint64_t debug_scopes_load(struct debug_scopes *scopes, struct debug_unit *unit);
/* Copies every name, so that the unit's file can be closed. Returns the bytes that this adds. */
uint64_t debug_scopes_detach(struct debug_scopes *scopes);
void debug_scopes_free(struct debug_scopes *scopes);
/*
 * Fills in the function and its inlined calls, all but the file and line of the innermost. *start becomes
 * that of the part of the function that holds the address.
 */
bool debug_scopes_find(struct debug_scopes *scopes, struct debug_lines *lines, uint64_t address,
                       struct source_frames *frames, uint64_t *start);
