/* What HotSpot's code does on arm64. */
#pragma once

#include "bpf/runtime/hotspot/ways.h"

#define HS_RETURN 0xd65f03c0
#define HS_PUSH_LINK 0xa9bf7bfd    /* stp x29, x30, [sp, #-16]! */
#define HS_POP_LINK 0xa8c17bfd     /* ldp x29, x30, [sp], #16 */
#define HS_RESTORE_LINK 0xa9407bfd /* ldp x29, x30, [sp, #0] */
#define HS_SET_LINK 0x910003fd     /* mov x29, sp */
#define HS_EXPRESSIONS 20          /* the register of the interpreter's own stack */
#define HS_LOOK_AHEAD 8            /* instructions, more than lie between a frame's end and its return */
#define HS_SMALL_STUB 256
#define HS_RETURN_ENTRY 16 /* the bytes in which the interpreter notes that its call has ended */

HS_INLINE void hs_take_registers(struct hs_walk *walk, const __u64 *regs)
{
    walk->registers = (struct hs_registers){.link = regs[UW_AUX],
                                            .callee = regs[12],
                                            .bytecode = regs[22],
                                            .sp_in = walk->layout.has_sender_in_x19 ? regs[19] : regs[13],
                                            .sp_out = regs[HS_EXPRESSIONS] & ~15ULL};
}

HS_INLINE __u64 hs_top(struct hs_walk *walk)
{
    return walk->is_interrupted ? walk->registers.link : 0;
}

HS_INLINE int hs_follows_call(struct hs_walk *walk, __u64 pc)
{
    __u64 code = hs_load(walk, pc - 4, 4);
    return code >> 26 == 0x25 || (code & 0xfffffc1f) == 0xd63f0000; /* bl, blr */
}

/* C1 pushes the two arguments of some stubs. Returns the bytes that the code at an address takes off again.
 */
HS_INLINE __u64 hs_popped_at(struct hs_walk *walk, __u64 pc)
{
    __u64 code = hs_load(walk, pc, 4);
    int pops_two = (code & 0xffff83e0) == 0xa8c103e0, pops_one = (code & 0xffffffe0) == 0xf84107e0;
    return code != HS_POP_LINK && (pops_two || pops_one) ? 16 : 0;
}

/* Those have no frame, and begin by saving a few registers. Returns the bytes that they take. */
HS_INLINE __u64 hs_pushed_by_stub(struct hs_walk *walk)
{
    __u64 start =
        hs_read_header(walk, walk->found.address) ? hs_part(walk, walk->found.address, walk->layout.code) : 0;
    __u64 first = walk->frame.pc - start - 1 < HS_SMALL_STUB ? hs_load(walk, start, 4) : 0;
    int pushes = (first & 0xffe003e0) == 0xa9a003e0 && (first & 31) != UW_FP; /* stp a, b, [sp, #-n]! */
    return pushes ? 8 * (128 - (first >> 15 & 127)) : 0;
}

HS_INLINE int hs_saves_link(__u32 code)
{
    return (code & 0xffc07fff) == 0xa9007bfd; /* stp x29, x30, [sp, #n] */
}

/* Whether an instruction tells nothing of the frame, and is followed by the next. */
HS_INLINE int hs_is_plain(__u32 code)
{
    int is_jump = (code & 0x7c000000) == 0x14000000 || code >> 25 == 0x6b;
    int sets_sp = (code & 0xbf00001f) == 0x9100001f || (code & 0xbfe0001f) == 0x8b20001f;
    int pushes_or_pops = (code & 0x3a8003e0) == 0x288003e0 || (code & 0x3b2007e0) == 0x380007e0;
    int moves_link = (code & 0xff807fff) == 0xa9007bfd || code == HS_SET_LINK;
    return !(is_jump | sets_sp | pushes_or_pops | moves_link);
}

/*
 * How the next instruction that touches the frame says that it stands, or 0. A small frame is made by moving
 * the stack pointer and then saving the two links, and a large one the other way round.
 */
HS_FUNCTION int hs_way_at_edge(struct hs_walk *walk, int is_in_prologue)
{
    if (!walk)
        return 0;
    const __u32 *codes = (const __u32 *)walk->slots;
    __u64 at = 0;
    hs_read(walk, walk->slots, 4 * (HS_LOOK_AHEAD + 2), walk->frame.pc);
    while (at < HS_LOOK_AHEAD && hs_is_plain(codes[at]))
        at++;
    __u32 code = codes[at], next = codes[at + 1];
    int subtracts = (code & 0xff8003ff) == 0xd10003ff || (code & 0xffe003ff) == 0xcb2003ff;
    if (code == HS_RETURN || code == HS_PUSH_LINK || (subtracts && hs_saves_link(next)))
        return HS_FROM_TOP;
    if (code == HS_POP_LINK || code == HS_SET_LINK || (subtracts && is_in_prologue))
        return HS_FROM_PUSHED;
    int adds = (code & 0xffc003ff) == 0x910003ff;
    int has_restored = adds && !at && (hs_load(walk, walk->frame.pc - 4, 4) & 0xffc07fff) == HS_RESTORE_LINK;
    if ((hs_saves_link(code) || has_restored) && walk->size)
        return HS_BY_SIZE_UNSAVED;
    __u64 pushed = walk->size ? 0 : hs_pushed_by_stub(walk);
    walk->frame.sp += pushed;
    if (pushed)
        return HS_FROM_TOP;
    /* Until it makes a call, a frame that is there has saved what the link register still holds. */
    if (!walk->size && walk->frame.fp - walk->frame.sp < HS_LARGEST_STUB_FRAME)
        return hs_load_stack(walk, walk->frame.fp + 8) == walk->registers.link ? HS_BY_LINK : 0;
    return is_in_prologue && hs_load_stack(walk, walk->frame.sp + walk->size - 8) == walk->registers.link
               ? HS_BY_SIZE
               : 0;
}

/*
 * For an interrupted interpreter. Compiled code may leave its registers as they were, so on the way into a
 * method they can still be those of an outer frame. That one is then in a call.
 */
HS_INLINE void hs_plan_bytecode(struct hs_walk *walk, __u64 own)
{
    __u64 code = hs_load(walk, walk->frame.pc, 8), first = 0;
    if ((__u32)code == HS_RETURN)
        walk->registers.sp_out = walk->frame.sp;
    if ((__u32)code == HS_RETURN ||
        (code >> 32 == HS_RETURN && (code & 0x3ff) == (HS_EXPRESSIONS << 5 | UW_SP)))
        first = HS_OUT_FROM_TOP;
    else if ((__u32)code == HS_POP_LINK)
        first = HS_OUT_BY_LINK;
    else if (own && walk->frame.fp - walk->frame.sp == HS_FIXED_FRAME && !walk->entry.place)
        first = HS_IN_BY_LINK;
    else if (!own || (walk->is_calling && walk->frame.pc - walk->registers.link >= HS_RETURN_ENTRY))
        first = HS_IN_FROM_TOP;
    walk->is_sure &= !first;
    walk->ways = first ? HS_WAYS(first, own) : own;
}
