#pragma once

#include "object/elf/object.h"
#include "object/stack_copy.h"

/* A gap between unwind entries that is no longer than this holds a few stubs, not a body of code. */
#define MAX_STUB_GAP 1024

enum emulated {
    EMULATED_NOTHING,   /* the state is as it was */
    EMULATED_TO_RETURN, /* it is as at a return instruction */
    EMULATED_TO_ENTRY,  /* it is as at *address, which has an unwind entry */
};

/*
 * Unwinds code that has no unwind entry by following it forward, tracking only the stack, until it returns or
 * reaches code that has one. `bias` is what loading added to the file's addresses.
 */
enum emulated emulate_forward(struct object *object, uint64_t bias, struct unwind_state *state,
                              struct stack_copy *stack, uint64_t *address);
