/* The Lua frames of one sample, in order and with their names. */
#pragma once

#include "runtime/lua_common/cache.h"
#include "runtime/weave.h"

#define SHA_DIGITS 40

struct link {
    const struct vm_entry *entry;
    const struct prototype *prototype; /* NULL unless it is a Lua function that could be read */
    struct store_frame frame;          /* without an origin if there is nothing to show */
    struct code_range code;            /* of a C function */
    bool is_fresh; /* the outermost function that one native frame of the interpreter runs */
};

/* What an entry of kind VM_NOTE says: why frames are missing, or the functions that share some code. */
struct chain_note {
    char text[160];
    bool is_sharing;
    bool has_caller; /* the frame above is one of them too */
};

/* Leaf first. Each coroutine's frames are followed by a link for the coroutine itself. */
struct chain {
    struct link links[VM_MAX_ENTRIES];
    size_t count;
    const struct chain_note *note;
    const char *script_chunk; /* the functions of this chunk are those of the script that has the next name */
    char script[MAX_VM_TEXT + 1 + SHA_DIGITS];
    uint32_t instance;   /* the number of the innermost global state */
    enum vm_state state; /* STATE_NONE unless the VM keeps track of it */
    bool is_in_callback, is_read_late, is_unsteady;
    bool is_cut;     /* it lacks its outer frames, and says so */
    bool can_change; /* the same entries may get better names later */
};

/* The memory has been turned to the VM. */
void chain_build(struct chain *chain, struct vm_memory *memory, struct vm *vm, struct vm_section section,
                 struct weaving *weaving);
/* The addresses of a section's coroutines, innermost first, if it tells them. */
size_t chain_list_coroutines(struct vm_section section, uint64_t *addresses, size_t most);
