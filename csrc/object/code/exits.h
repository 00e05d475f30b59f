/*
 * The instructions by which a function is left, for probes. A breakpoint that is not at the start of an
 * instruction would corrupt the target, so whatever is in doubt is left out.
 */
#pragma once

#include "object/code/inferred.h"
#include "object/go/table.h"

struct exits {
    uint64_t
        body; /* where a call is seen once: in Go, after the check that may grow the stack; 0 if nowhere */
    uint64_t start, end; /* of the function */
    address_list returns;
    address_list jumps; /* where it goes on in other code, and `body` if it goes back there */
    address_list slots; /* the fixed pointers that it jumps through */
    bool is_go;
    bool is_known;    /* else the rest is empty */
    bool is_boundary; /* an instruction starts at the address that was asked about */
    bool has_frame;   /* there the stack is no longer as the call left it */
    bool is_open;     /* it may be left in other ways, too */
    bool has_cases;   /* a table or an exception leads to some of its code, whose returns are all listed */
};

/*
 * Looks at the function around an address. The bounds of its symbol serve if it has no others; if they are
 * empty, its bounds are inferred.
 */
void exits_find(struct exits *exits, struct object *object, struct inferred *inferred, uint64_t address,
                uint64_t start, uint64_t end);
void exits_free(struct exits *exits);
/* Whether an instruction that can be probed starts there, and the one before it is a call in the same
 * function. */
bool exits_follows_call(struct object *object, struct inferred *inferred, uint64_t address);
/* Appends the return addresses of the direct calls to a function, up to `limit` of them. */
void exits_find_callers(struct object *object, uint64_t function, size_t limit, address_list *callers);
