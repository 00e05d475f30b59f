/* A section's frames, each with its name and the native frame that runs it. */
#pragma once

#include "runtime/python/codes.h"
#include "runtime/python/natives.h"

struct py_chain {
    struct native_function natives[MAX_USER_FRAMES]; /* leaf first */
    bool is_running[MAX_USER_FRAMES + 1]; /* it is a call of the interpreter whose frames are known */
    size_t foreign;    /* from here out the native frames are of the stack that a greenlet was started from */
    uint32_t instance; /* of the innermost frame */
    size_t innermost;  /* its native frame */
    bool is_cut;       /* a note stands for the outer frames */
    bool has_functions, is_compiled;
    size_t count;
    struct py_link {
        struct store_frame frame;
        size_t under;
    } links[PY_MAX_ENTRIES + 4]; /* innermost first, state by state */
};

/* Leaves it empty, and says why, if the section does not fit the native stack. Else NULL. */
const char *py_chain_build(struct py_chain *chain, struct py_reading *reading, struct vm *vm,
                           struct vm_section section, struct weaving *weaving);

/* Whether the innermost call of the interpreter, at that index, may be on its way in or out. */
static inline bool py_may_be_idle(size_t index)
{
    return index <= 2;
}
