/*
 * The code that PCRE and PCRE2 compile a pattern to. It has no unwind table, and on x86-64 no frame pointer.
 * But each pattern is one function with a frame of fixed size, and starts in the same way.
 */
#pragma once

#include "object/stack_copy.h"
#include "process/process.h"

/* Whether there is such code in a mapping, at or before an address. */
bool regex_code_precedes(struct process *process, const struct mapping *mapping, uint64_t address);
/* Patterns come and go, so the code is read anew each time. The rule is to stop if it fits no caller. */
struct unwind_rule regex_code_rule(struct process *process, const struct mapping *mapping,
                                   const struct unwind_state *state, struct stack_copy *stack);
