#pragma once

#include "base/cursor.h"
#include "object/stack_copy.h"

/* Evaluates a DWARF expression over a frame's registers. Returns STATUS_WALKING, or why it cannot. */
enum walk_status expression_evaluate(struct cursor expression, const struct unwind_state *state,
                                     struct stack_copy *stack, uint64_t *result);
