/*
 * The step through HotSpot's generated code. Where a frame is not in its usual state, each way to
 * its caller that the code allows is tried in turn, until one gives a frame that could have made the call.
 * The file that includes this also defines `hs_read_stack`, like `hs_read`, for whole words.
 */
#pragma once

#include "bpf/runtime/hotspot/frozen.h"
#if defined(__x86_64__)
#include "bpf/runtime/hotspot/x86.h"
#else
#include "bpf/runtime/hotspot/arm64.h"
#endif

#define HS_CALL_STUB_REACH 256
#define HS_PUSHED_BYTES 32
#define HS_SCANNED_BYTES 1024
#define HS_THAWED_BYTES 16384
#define HS_SEARCHED_FRAME 1024

HS_INLINE void hs_begin(struct hs_walk *walk, const struct unwind_state *state)
{
    walk->frame = (struct hs_frame){state->regs[UW_PC], state->regs[UW_SP],
                                    state->known & UW_BIT(UW_FP) ? state->regs[UW_FP] : 0};
    walk->is_interrupted = state->interrupted;
    hs_take_registers(walk, state->regs);
    walk->ways = walk->was_java = walk->frozen.chunk = 0;
    hs_find_code(walk);
}

#ifndef __bpf__
/* A sleeper does not tell its frame pointer. The interpreter's frame is known by its links and its method. */
HS_FUNCTION int hs_find_frame(struct hs_walk *walk)
{
    for (__u64 height = HS_FIXED_FRAME; walk && height < HS_SEARCHED_FRAME; height += 8) {
        __u64 fp = walk->frame.sp + height;
        hs_read_stack(walk, walk->slots, 8ULL * HS_SLOTS, fp - 8ULL * HS_LINK_SLOT);
        if (walk->slots[HS_SENDER_SLOT] - fp - 16 < HS_LARGEST_STUB_FRAME &&
            hs_is_generated(walk, walk->slots[HS_LINK_SLOT + 1]) &&
            hs_find_method(walk, walk->slots[HS_METHOD_SLOT])) {
            walk->frame.fp = fp;
            break;
        }
    }
    return 0;
}
#endif

HS_FUNCTION int hs_plan_interpreted(struct hs_walk *walk)
{
    if (!walk)
        return 0;
#ifndef __bpf__
    if (!walk->frame.fp && !walk->is_interrupted)
        hs_find_frame(walk);
#endif
    walk->ways = hs_note_interpreted(walk);
    if (walk->is_interrupted)
        hs_plan_bytecode(walk, walk->ways);
    return 0;
}

HS_FUNCTION int hs_plan_compiled(struct hs_walk *walk)
{
    if (!walk)
        return 0;
    const struct hs_known *blob = &walk->found;
    __u64 edge = 0, ways = HS_WAYS(HS_BY_SIZE, HS_BY_SCAN);
    if (walk->is_interrupted) {
        if (!(walk->frame.sp & 15) && hs_popped_at(walk, walk->frame.pc) == 16)
            walk->frame.sp += 16;
        edge = blob->part == HS_IN_STUBS ? HS_FROM_TOP
                                         : (__u8)hs_way_at_edge(walk, blob->part == HS_IN_PROLOGUE);
        ways = blob->part == HS_IN_PROLOGUE ? HS_WAYS(HS_FROM_TOP, HS_BY_SIZE, HS_FROM_PUSHED)
                                            : HS_WAYS(HS_BY_SIZE, HS_FROM_TOP, HS_BY_SCAN);
    } else if (blob->original_pc >= 0) {
        walk->address = hs_load_stack(walk, walk->frame.sp + (__u32)blob->original_pc) - 1;
    }
    walk->is_sure = walk->was_java;
    walk->ways = edge ? ways << 8 | edge : ways;
    hs_set_entry(walk, HS_COMPILED, blob->address,
                 edge || blob->part == HS_IN_PROLOGUE ? HS_AT_EDGE
                 : walk->is_interrupted               ? HS_INTERRUPTED
                                                      : HS_AT_CALL);
    return 0;
}

HS_FUNCTION int hs_plan_stub(struct hs_walk *walk)
{
    if (!walk)
        return 0;
    __u64 ways = HS_WAYS(HS_BY_LINK, HS_BY_LINK_PAST_WORD, HS_BY_SCAN, HS_BY_LINK | HS_TO_NATIVE);
    __u64 edge = walk->is_interrupted ? (__u8)hs_way_at_edge(walk, 0) : 0;
    hs_set_entry(walk, HS_STUB, walk->found.address, 0);
    if (walk->found.part == HS_IN_UPCALL) {
        walk->ways = (edge ? edge : HS_BY_LINK) | HS_TO_NATIVE;
        return 0;
    }
    if (walk->frame.pc - walk->code.call_return + HS_CALL_STUB_REACH < 2ULL * HS_CALL_STUB_REACH) {
        hs_set_entry(walk, HS_PASSAGE, 0, 0);
        ways = HS_WAYS(HS_BY_LINK | HS_TO_NATIVE, HS_BY_LINK);
    } else if (walk->was_java) { /* it returns to the barrier that thaws its callers */
        hs_set_entry(walk, HS_FROZEN, 0, 0);
        ways = HS_BY_SCAN;
    } else if ((walk->is_thawing = hs_is_thawing(walk))) { /* it may have made room, over old frames */
        walk->ways = HS_WAYS(HS_BY_LINK, HS_BY_SCAN);
        return 0;
    }
    /* A link register keeps a native caller's address after the stub has made its frame. */
    __u64 third = UW_CALL_PUSH || !edge ? HS_IN_FROM_RAX : edge | HS_TO_NATIVE;
    if (walk->is_interrupted)
        ways = HS_WAYS(HS_FROM_TOP, HS_IN_FROM_TOP, third, HS_FROM_TOP | HS_TO_NATIVE) | ways << 32;
    if (edge || (walk->size && !walk->was_java && (!walk->is_interrupted || walk->found.part == HS_IN_BODY)))
        ways = ways << 8 | (edge ? edge : HS_BY_SIZE);
    walk->ways = ways;
    return 0;
}

/* Makes the frame's entry, and lists the ways to its caller. */
HS_FUNCTION int hs_plan(struct hs_walk *walk)
{
    if (!walk)
        return 0;
    walk->address = walk->frame.pc - !walk->is_interrupted;
    walk->is_sure = walk->is_thawing = walk->scanned = walk->size = 0;
    hs_set_entry(walk, HS_PASSAGE, 0, 0);
    if (hs_is_interpreter(walk, walk->frame.pc))
        return hs_plan_interpreted(walk);
    if (!hs_find_blob(walk, walk->frame.pc))
        return 0;
    walk->size = walk->found.size;
    /* A method handle's linker is compiled, but only jumps. */
    return walk->found.identity && walk->size ? hs_plan_compiled(walk) : hs_plan_stub(walk);
}

/* The caller of a frame whose return address is at `slot`, with the frame pointer saved below it. */
HS_INLINE void hs_take_saved(struct hs_walk *walk, __u64 slot)
{
    hs_read_stack(walk, walk->slots, 16, slot - 8);
    walk->caller = (struct hs_frame){walk->slots[1], slot + 8, walk->slots[0]};
}

HS_FUNCTION int hs_propose(struct hs_walk *walk, __u64 way)
{
    if (!walk)
        return 0;
    __u64 sp = walk->frame.sp, fp = walk->frame.fp, end = sp + walk->size;
    if (way == HS_BY_SENDER) {
        hs_read_stack(walk, walk->slots, 24, fp - 8);
        walk->caller = (struct hs_frame){walk->slots[2], walk->slots[0], walk->slots[1]};
    } else if (way == HS_BY_LINK || way == HS_IN_BY_LINK || way == HS_OUT_BY_LINK) {
        hs_take_saved(walk, fp + 8);
        if (fp - sp > HS_LARGEST_STUB_FRAME && walk->is_interrupted)
            return 0;
    } else if (way == HS_BY_LINK_PAST_WORD) {
        hs_read_stack(walk, walk->slots, 24, fp);
        walk->caller = (struct hs_frame){walk->slots[2], fp + 24, walk->slots[0]};
    } else if (way == HS_BY_SIZE || way == HS_BY_SCAN) {
        hs_take_saved(walk, way == HS_BY_SCAN ? end + walk->scanned : end - 8);
    } else if (way == HS_BY_SIZE_UNSAVED) {
        walk->caller = (struct hs_frame){UW_CALL_PUSH ? hs_load_stack(walk, end - 8) : hs_top(walk), end, fp};
    } else if (way == HS_FROM_PUSHED || way == HS_IN_FROM_PUSHED) {
        hs_take_saved(walk, sp + 8);
    } else {
        __u64 pc = way == HS_IN_FROM_RAX    ? walk->registers.link
                   : way == HS_OUT_FROM_R13 ? walk->registers.bytecode
                                            : hs_top(walk);
        walk->caller = (struct hs_frame){pc, sp + UW_CALL_PUSH, fp};
    }
    /* On arm64 the interpreter lets a callee's frame overlap its own, and its stack pointer may lie below
     * both. */
    int overlaps = !UW_CALL_PUSH &&
                   (hs_is_interpreter(walk, walk->caller.pc) || walk->caller.pc == walk->code.call_return);
    if (way == HS_BY_SENDER && overlaps)
        walk->caller.sp = fp + 16;
    else if (way >= HS_IN_FROM_TOP && !overlaps)
        walk->caller.sp = way >= HS_OUT_FROM_TOP ? walk->registers.sp_out : walk->registers.sp_in;
    return hs_is_above(walk, walk->caller.sp) && !(walk->caller.sp & 7);
}

/* Whether the proposed caller could be one. */
HS_FUNCTION int hs_is_caller(struct hs_walk *walk, __u64 way)
{
    if (!walk)
        return 0;
    struct hs_frame *caller = &walk->caller;
    if (way & HS_TO_NATIVE)
        return !hs_is_generated(walk, caller->pc) && hs_follows_call(walk, caller->pc);
    if (!hs_is_generated(walk, caller->pc))
        return 0;
    if (walk->is_thawing)
        return hs_find_tail(walk) != 0;
    if (walk->is_sure)
        return caller->sp > walk->frame.sp;
    __u64 below = caller->fp - caller->sp;
    if (hs_is_interpreter(walk, caller->pc)) /* the return from a call of the VM's may be in mid-frame */
        return below < HS_LARGEST_FRAME && below + 16 >= HS_FIXED_FRAME &&
               hs_find_method(walk, hs_load_stack(walk, caller->fp - 8ULL * (HS_LINK_SLOT - HS_METHOD_SLOT)));
    if (caller->pc == walk->code.call_return)
        return below < HS_LARGEST_FRAME;
    if (!hs_find_blob(walk, caller->pc))
        return 0;
    /* Once a stub has made a call, a link register points into that stub itself. */
    if (!UW_CALL_PUSH && caller->pc == hs_top(walk) && !walk->found.identity &&
        walk->found.address == walk->entry.address)
        return 0;
    /* A stub of a known size may have been entered by a trap, and a return address may have been replaced. */
    int may_jump = walk->found.original_pc >= 0 || (way == HS_BY_SIZE && !walk->entry.identity);
    if (!walk->found.identity)
        return hs_follows_call(walk, caller->pc) || (walk->entry.identity && way != HS_BY_SCAN);
    if (!walk->entry.identity && hs_popped_at(walk, caller->pc) == 16)
        caller->sp += 16;
    return (may_jump || hs_follows_call(walk, caller->pc)) && walk->found.size && !(caller->sp & 15) &&
           hs_is_generated(walk, hs_load_stack(walk, caller->sp + walk->found.size - 8));
}

/* Tries one way. After HS_STEPPED and HS_LOST there is a new entry, for the native frame at `address`. */
HS_FUNCTION int hs_step(struct hs_walk *walk)
{
    if (!walk || !hs_is_generated(walk, walk->frame.pc))
        return HS_LEFT;
    if (walk->frozen.chunk)
        return hs_step_frozen(walk);
    if (!walk->ways)
        hs_plan(walk);
    __u64 way = walk->ways & 0xff, kind = walk->entry.frame >> HS_KIND_SHIFT;
    if (!way || !hs_propose(walk, way & ~HS_TO_NATIVE) || !hs_is_caller(walk, way)) {
        walk->is_sure = 0;
        /* A stub that has called out may have saved all registers, over many an old return address. */
        __u32 most = walk->is_thawing                           ? HS_THAWED_BYTES
                     : kind == HS_STUB && !walk->is_interrupted ? HS_PUSHED_BYTES
                                                                : HS_SCANNED_BYTES;
        if (way != HS_BY_SCAN || (walk->scanned += 8) > most)
            walk->ways >>= 8;
        return walk->ways ? HS_SEEKING : hs_add_entry(walk, HS_LOST);
    }
    if (kind == HS_FROZEN && hs_find_frozen(walk))
        return HS_SEEKING;
    if (kind == HS_INTERPRETED && way >= HS_OUT_FROM_TOP)
        hs_set_entry(walk, HS_PASSAGE, 0, 0);
    else if (kind == HS_INTERPRETED && way >= HS_IN_FROM_TOP)
        hs_note_callee(walk);
    hs_note_top(walk);
    return hs_leave(walk);
}
