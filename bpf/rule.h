/* What the unwinder knows about an instruction, and about a walk. Shared by the kernel and user space. */
#pragma once

#include <linux/types.h>

#include "registers.h"

#define MAX_USER_FRAMES 2048
#define MAX_HIJACKED_RETURNS 8
/* A guess is borne out once exact rules have found two callers after it. */
#define GUESS_STEPS 3
#define MAX_FRAME_SIZE (64 << 20)
/* Rules are compiled, and stacks copied, in blocks of this size whatever the machine's page size is. */
#define BLOCK_BYTES 4096ULL

/* How a walk ended. */
enum walk_status {
    STATUS_COMPLETE,
    STATUS_TRUNCATED,
    STATUS_NO_MAPPING,
    STATUS_NO_UNWIND_INFO,
    STATUS_UNSUPPORTED_RULE,
    STATUS_UNREADABLE_MEMORY,
    STATUS_JIT_CODE,
    STATUS_RATE_LIMITED,
    STATUS_STALE_MAPPING,
    STATUS_SHORT_COPY,
    STATUS_BAD_FRAME,
    STATUS_NO_FRAME_POINTER,
    STATUS_UNSUPPORTED_ABI,
    STATUS_COUNT,
    STATUS_ZERO_RETURN = STATUS_COUNT, /* exact rules led to a zero, which user space is yet to judge */
    STATUS_WALKING,                    /* it has not */
};

enum rule_kind {
    RULE_ASK,           /* user space must look at the registers or the code */
    RULE_CFA,           /* the caller's stack pointer (CFA) is a register plus an offset */
    RULE_FRAME_POINTER, /* follow the frame pointer; if it is not one, stop with `status` */
    RULE_SIGNAL,        /* the stack holds the registers that a signal interrupted */
    RULE_STOP,          /* stop with `status` */
};

enum rule_flag {
    CFA_INDIRECT = 1 << 0, /* the CFA is stored at that place, less `addend` */
    CFA_IN_PLT = 1 << 1,   /* it is a word further from byte `addend` of each 16 on */
    RA_IN_REGISTER = 1 << 2,
    IS_PLANTED =
        1 << 3, /* of RULE_ASK: as a return address, this is no frame but the end of a fiber's stack */
};

/* Where the caller's value of a register is. */
enum rule_place {
    PLACE_SAME,
    PLACE_AT_CFA,
    PLACE_AT_FP, /* in a realigned frame */
    PLACE_LOST,
};

struct unwind_rule {
    __s32 cfa_offset;
    __s32 ra; /* the return address: an offset from the CFA, or a register */
    __s32 fp_offset;
    __s16 aux_offset;
    __s16 addend;
    __u8 kind;
    union {
        __u8 cfa_register;
        __u8 status;
    };
    __u8 flags;
    __u8 places; /* the frame pointer's in the low four bits, UW_AUX's in the high four */
};

struct unwind_state {
    __u64 regs[UW_REGISTERS];
    __u64 known;        /* a bit for each register that holds this frame's value */
    __u64 address_mask; /* strips pointer authentication */
    __u32 code;         /* the instruction bytes at an interrupted pc, or 0 */
    __u16 interrupted;  /* the pc is the next instruction to run, not a return address */
    __u16 guessed;      /* a recent step trusted a frame pointer: this counts down from GUESS_STEPS */
    /* A return probe replaces return addresses with its trampoline, and keeps the real ones. */
    __u64 trampoline;
    struct {
        __u64 entry_sp, address;
    } hijacked[MAX_HIJACKED_RETURNS];
};

_Static_assert(sizeof(struct unwind_rule) == 20, "a rule and its key fill half a cache line");

/* The address that stands for a frame: a call may be the last instruction of its function. */
static inline __attribute__((always_inline)) __u64 unwind_address(const struct unwind_state *state)
{
    return state->regs[UW_PC] - !state->interrupted;
}

/* What a frame is recorded as. A signal's return address follows no call, and may begin its function. */
static inline __attribute__((always_inline)) __u64 frame_address(const struct unwind_state *state,
                                                                 const struct unwind_rule *rule)
{
    return rule->kind == RULE_SIGNAL ? state->regs[UW_PC] : unwind_address(state);
}

/* The rule at a function's first instruction, and at its return. */
static inline struct unwind_rule leaf_rule(void)
{
    return (struct unwind_rule){
        .kind = RULE_CFA,
        .cfa_register = UW_SP,
        .cfa_offset = UW_CALL_PUSH,
        .ra = UW_CALL_PUSH ? -UW_CALL_PUSH : UW_AUX,
        .flags = UW_CALL_PUSH ? 0 : RA_IN_REGISTER,
    };
}
