/* The Lua frames of one sample, in order and with their names. */
#pragma once

#include "runtime/runtime.h"
#include "store/store.h"

struct link {
    const struct vm_entry *entry;
    const struct prototype *prototype; /* NULL unless it is a Lua function that could be read */
    struct store_frame frame;          /* without an origin if there is nothing to show */
    struct code_range code;            /* of a C function */
    bool is_fresh; /* the outermost function that one native frame of the interpreter runs */
};

/* Leaf first. Each section's frames are followed by a link for the section itself. */
struct chain {
    struct link links[VM_MAX_ENTRIES];
    size_t count;
    uint32_t instance; /* the number of the innermost VM */
    bool is_collecting;
    bool is_cut;     /* it lacks its outer frames, and says so */
    bool can_change; /* the same entries may get better names later */
};

/* `entries` are a whole record's, its header first. */
void chain_build(struct chain *chain, struct runtime *runtime, struct process *process,
                 const struct vm_entry *entries, size_t count);
/* A frame that says why there is no Lua frame in its place. */
struct store_frame chain_note(struct runtime *runtime, const char *reason);
