/* What a function's frame looks like at one instruction, and how the instruction changes that. */
#pragma once

#include "object/code/effect.h"
#include "rule.h"

/* Each number is a distance below the caller's stack pointer (the CFA). */
struct shape {
    int32_t depth;              /* of the stack pointer; 0 while `is_framed`, since it may then move freely */
    int32_t fp_slot, link_slot; /* where the caller's value is saved; 0 while it is still in its register */
    bool is_framed;             /* the frame pointer points at its own slot */
    bool is_root;               /* nothing called this */
};

/* At a function's first instruction, and at its return. */
#define SHAPE_AT_ENTRY ((struct shape){.depth = UW_CALL_PUSH})

enum shape_change {
    SHAPE_FOLLOWS,
    SHAPE_IS_LOST,       /* the stack pointer is now something that cannot be followed */
    SHAPE_IS_IMPOSSIBLE, /* no function with that frame would do this */
};

/* Moves past an instruction. */
enum shape_change shape_apply(struct shape *shape, const struct effect *effect);
bool shape_equals(struct shape a, struct shape b);
struct unwind_rule shape_rule(struct shape shape);
