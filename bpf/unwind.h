/*
 * The unwind step, compiled into both the BPF program and the C module. The file that includes it first
 * defines `unwind_memory`, and `int unwind_read(unwind_memory *, __u64 address, __u64 *word)`, which is 0 on
 * success. For what is seldom met it may define, with less code, `unwind_read_seldom` likewise, and
 * the other three that go with it below.
 */
#pragma once

#include "rule.h"

#ifndef unwind_read_seldom
#define unwind_read_seldom unwind_read
#define UNWIND_SELDOM static inline

#define unwind_room(memory) ((__u64[UW_SIGNAL_COUNT]){0})

/* Reads the registers in a signal's frame into what unwind_room gave. */
static inline int unwind_read_signal(unwind_memory *memory, __u64 address, __u64 *room)
{
    for (__u64 i = 0; i < UW_SIGNAL_COUNT; i++) {
        if (unwind_read(memory, address + 8 * i, &room[i]))
            return -1;
    }
    return 0;
}
#endif

#define UNWIND_INLINE static inline __attribute__((always_inline))

UNWIND_INLINE int unwind_register(const struct unwind_state *state, __u64 number, __u64 *value)
{
    __asm__ volatile("" : "+r"(number)); /* the verifier must see the bound on the very value used */
    if (number >= UW_REGISTERS || !(state->known >> number & 1))
        return -1;
    *value = state->regs[number];
    return 0;
}

/* The return address that a probe has swapped for its trampoline. */
UNWIND_SELDOM __u64 unwind_hijacked(const struct unwind_state *state, __u64 sp)
{
    __u64 ra = state ? state->trampoline : 0;
    for (int i = 0; state && i < MAX_HIJACKED_RETURNS; i++) {
        if (state->hijacked[i].entry_sp == sp - UW_CALL_PUSH)
            ra = state->hijacked[i].address;
    }
    return ra;
}

/* Makes the caller the current frame. */
UNWIND_INLINE int unwind_return(struct unwind_state *state, __u64 sp, __u64 ra)
{
    ra &= state->address_mask;
    if (ra && ra == state->trampoline)
        ra = unwind_hijacked(state, sp) & state->address_mask;
    /* Only a rule can say that a frame is the root: a wrong one finds a zero all too easily. */
    if (!ra)
        return state->guessed ? STATUS_BAD_FRAME : STATUS_ZERO_RETURN;
    state->guessed -= state->guessed != 0;
    state->regs[UW_SP] = sp;
    state->regs[UW_PC] = ra;
    state->known = (state->known & (UW_BIT(UW_FP) | UW_BIT(UW_AUX))) | UW_BIT(UW_SP) | UW_BIT(UW_PC);
    state->interrupted = 0;
    state->code = 0;
    return STATUS_WALKING;
}

/* A register that cannot be restored only matters if a later rule needs it. */
UNWIND_INLINE void unwind_restore(struct unwind_state *state, unwind_memory *memory, int number, int place,
                                  __u64 cfa, __s64 offset)
{
    if (place == PLACE_SAME)
        return;
    __u64 address = (place == PLACE_AT_FP ? state->regs[UW_FP] : cfa) + (__u64)offset;
    if (place != PLACE_LOST && unwind_read(memory, address, &state->regs[number]) == 0)
        state->known |= UW_BIT(number);
    else if (place == PLACE_LOST || address >= state->regs[UW_SP]) /* else an epilogue has popped it */
        state->known &= ~UW_BIT(number);
}

UNWIND_INLINE int unwind_by_cfa(struct unwind_state *state, const struct unwind_rule *rule,
                                unwind_memory *memory)
{
    __u64 cfa = 0, ra = 0;
    if (unwind_register(state, rule->cfa_register, &cfa) == 0)
        cfa += (__u64)(__s64)rule->cfa_offset;
    else if (!UW_CALL_PUSH && rule->cfa_register == UW_SP && (rule->places & 15) == PLACE_AT_CFA &&
             state->regs[UW_FP] - state->regs[UW_SP] < MAX_FRAME_SIZE)
        cfa = state->regs[UW_FP] - (__u64)(__s64)rule->fp_offset; /* see unwind_by_frame_pointer */
    else
        return STATUS_UNSUPPORTED_RULE;
    if (rule->flags & CFA_INDIRECT) {
        if (unwind_read_seldom(memory, cfa, &cfa))
            return STATUS_UNREADABLE_MEMORY;
        cfa += (__u64)(__s64)rule->addend;
    } else if (rule->flags & CFA_IN_PLT) {
        cfa += (state->regs[UW_PC] & 15) >= (__u64)rule->addend ? 8 : 0;
    } else if (rule->cfa_register == UW_SP && cfa < state->regs[UW_SP] + !state->interrupted) {
        return STATUS_BAD_FRAME;
    }
    if (rule->flags & RA_IN_REGISTER) {
        if (!state->interrupted || unwind_register(state, (__u32)rule->ra, &ra))
            return STATUS_UNSUPPORTED_RULE;
    } else if (unwind_read(memory, cfa + (__u64)(__s64)rule->ra, &ra)) {
        return STATUS_UNREADABLE_MEMORY;
    }
    unwind_restore(state, memory, UW_AUX, rule->places >> 4, cfa, rule->aux_offset);
    unwind_restore(state, memory, UW_FP, rule->places & 15, cfa, rule->fp_offset);
    return unwind_return(state, cfa, ra);
}

/* At a function's first and last instructions the frame pointer is still, or again, the caller's. */
UNWIND_INLINE int unwind_at_edge(struct unwind_state *state, unwind_memory *memory, __u64 *sp, __u64 *ra)
{
    __u32 code = state->code;
#if defined(__x86_64__)
    __u32 first = code & 0xff;
    if ((code & 0xffffff) == 0xe58948 || (code & 0xffffff) == 0xec8b48) /* mov %rsp,%rbp */
        *sp += 8;
    else if (code != 0xe5894855 && code != 0xec8b4855 && code != 0xfa1e0ff3 && first != 0xc3 && first != 0xc2)
        return 0; /* neither the push before that, nor endbr64, nor ret */
    *sp += 8;
    return unwind_read_seldom(memory, *sp - 8, ra) == 0;
#else
    (void)memory;
    (void)sp;
    *ra = state->regs[UW_AUX];
    /* ret; paciasp; autiasp; stp x29, x30, [sp, #n]! */
    return code == 0xd65f03c0 || code == 0xd503233f || code == 0xd50323bf ||
           (code & 0xffc07fff) == 0xa9807bfd;
#endif
}

UNWIND_INLINE int unwind_by_frame_pointer(struct unwind_state *state, const struct unwind_rule *rule,
                                          unwind_memory *memory)
{
    __u64 sp = state->regs[UW_SP], fp = 0, ra = 0;
    if (unwind_at_edge(state, memory, &sp, &ra))
        return unwind_return(state, sp, ra);
    if (unwind_register(state, UW_FP, &fp) || fp & 7 || fp - state->regs[UW_SP] > MAX_FRAME_SIZE)
        return rule->status;
    if (unwind_read(memory, fp + 8, &ra) || unwind_read(memory, fp, &state->regs[UW_FP]))
        return STATUS_UNREADABLE_MEMORY;
    state->guessed = GUESS_STEPS;
    state->known &= ~UW_BIT(UW_AUX);
    int status = unwind_return(state, fp + 16, ra);
    /* On arm64 the frame record lies anywhere in its frame, so this is only a lower bound. */
    if (!UW_CALL_PUSH)
        state->known &= ~UW_BIT(UW_SP);
    return status == STATUS_WALKING ? status : rule->status;
}

UNWIND_INLINE int unwind_signal(struct unwind_state *state, unwind_memory *memory)
{
    __u64 saved = state->regs[UW_SP] + UW_SIGNAL_OFFSET;
    if (!(state->known & UW_BIT(UW_SP)))
        return STATUS_UNSUPPORTED_RULE;
    __u64 *words = unwind_room(memory);
    if (unwind_read_signal(memory, saved, words))
        return STATUS_UNREADABLE_MEMORY;
#ifdef __bpf__
#pragma unroll
#endif
    for (__u64 i = 0; i < UW_SIGNAL_COUNT; i++)
        state->regs[UW_SIGNAL_REGISTER(i)] = words[i];
    state->known = UW_ALL;
    state->interrupted = 1;
    state->code = 0;
    return STATUS_WALKING;
}

/* Moves to the caller and returns STATUS_WALKING, or says how the walk ends. */
UNWIND_INLINE int unwind_step(struct unwind_state *state, const struct unwind_rule *rule,
                              unwind_memory *memory)
{
    switch (rule->kind) {
    case RULE_CFA:
        return unwind_by_cfa(state, rule, memory);
    case RULE_FRAME_POINTER:
        return unwind_by_frame_pointer(state, rule, memory);
    case RULE_SIGNAL:
        return unwind_signal(state, memory);
    case RULE_STOP:
        return rule->status;
    default:
        return STATUS_UNSUPPORTED_RULE;
    }
}
