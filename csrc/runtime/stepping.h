/* A native walk in user space, while a VM takes it through code that it has generated. */
#pragma once

#include "object/stack_copy.h"

struct stepping {
    struct unwind_state *state;
    struct stack_copy *stack;
    uint64_t time;
    bool is_still; /* the thread has not run since */
    /* The VM adds to the native frames, leaf first, and sets the status if the walk ends with them. */
    __u64 *frames, *stack_pointers;
    size_t count, depth;
    enum walk_status status;
    /* And to its section, which begins as the kernel's walker left it. */
    __u64 words[MAX_SECTION_WORDS];
    size_t word_count;
    uint32_t vm;           /* whose that is; 0 until one has been asked */
    bool has_new_settings; /* the kernel's walker is to be told */
};

/* Has the walk go on from a caller. */
static inline void stepping_return(struct stepping *stepping, uint64_t pc, uint64_t sp, uint64_t fp)
{
    struct unwind_state *state = stepping->state;
    state->regs[UW_PC] = pc;
    state->regs[UW_SP] = sp;
    state->regs[UW_FP] = fp;
    state->known = UW_BIT(UW_PC) | UW_BIT(UW_SP) | UW_BIT(UW_FP);
    state->interrupted = state->guessed = state->code = 0;
}
