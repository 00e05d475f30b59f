/*
 * The step through HotSpot's generated code on x86-64. Where a frame is not in its usual state, each way to
 * its caller that the code allows is tried in turn, until one gives a frame that could have made the call.
 * The file that includes this also defines `hs_read_stack`, like `hs_read`, for whole words.
 */
#pragma once

#include "bpf/runtime/hotspot/frozen.h"

#define HS_RAX 10
#define HS_RBX 5
#define HS_R13 2
#define HS_FIXED_FRAME 72 /* what an interpreted frame has below its frame pointer */
#define HS_CALL_STUB_REACH 256
#define HS_PUSHED_BYTES 32
#define HS_SCANNED_BYTES 1024
#define HS_THAWED_BYTES 16384
#define HS_SEARCHED_FRAME 1024
#define HS_LARGEST_STUB_FRAME 4096

enum hs_way {
    HS_BY_SIZE = 1,
    HS_BY_SIZE_UNSAVED, /* the frame pointer is still in its register */
    HS_FROM_TOP,
    HS_FROM_PUSHED,
    HS_BY_LINK,
    HS_BY_LINK_PAST_WORD, /* a stub has pushed one before it made its frame */
    HS_BY_SENDER,
    HS_BY_SCAN,
    /* The interpreter moves the return address about, and has the caller's stack pointer in r13 on the way
     * in, and in rbx on the way out. */
    HS_IN_FROM_TOP,
    HS_IN_FROM_RAX,
    HS_IN_FROM_PUSHED,
    HS_IN_BY_LINK,
    HS_OUT_FROM_TOP,
    HS_OUT_FROM_R13,
    HS_TO_NATIVE = 0x40, /* added to one of them */
};

#define HS_EIGHT_WAYS(a, b, c, d, e, f, g, h, ...)                                                           \
    ((__u64)(a) | (b) << 8 | (c) << 16 | (__u64)(d) << 24 | (__u64)(e) << 32 | (__u64)(f) << 40 |            \
     (__u64)(g) << 48 | (__u64)(h) << 56)
#define HS_WAYS(...) HS_EIGHT_WAYS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0)

HS_INLINE void hs_begin(struct hs_walk *walk, const struct unwind_state *state)
{
    walk->frame = (struct hs_frame){state->regs[UW_PC], state->regs[UW_SP],
                                    state->known & UW_BIT(UW_FP) ? state->regs[UW_FP] : 0};
    walk->is_interrupted = state->interrupted;
    walk->rax = state->regs[HS_RAX];
    walk->rbx = state->regs[HS_RBX];
    walk->r13 = state->regs[HS_R13];
    walk->ways = walk->was_java = walk->frozen.chunk = 0;
    hs_find_code(walk);
}

HS_INLINE int hs_is_above(const struct hs_walk *walk, __u64 address)
{
    return address - walk->frame.sp < HS_LARGEST_FRAME;
}

/* A method that is being entered is in rbx. */
HS_INLINE void hs_note_callee(struct hs_walk *walk)
{
    if (hs_find_method(walk, walk->rbx))
        hs_set_entry(walk, HS_INTERPRETED, walk->rbx, 0);
    else
        hs_set_entry(walk, HS_PASSAGE, 0, 0);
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
    if (!walk->frame.fp)
        hs_find_frame(walk);
#endif
    __u64 fp = walk->frame.fp, built = fp - walk->frame.sp;
    if (walk->is_interrupted && built < HS_FIXED_FRAME) {
        hs_note_callee(walk);
        walk->ways = built ? HS_BY_SENDER : HS_IN_BY_LINK;
        return 0;
    }
    hs_read_stack(walk, walk->slots, 8 * (HS_METHOD_SLOT + 1), fp - 8ULL * HS_LINK_SLOT);
    __u64 method = walk->slots[HS_METHOD_SLOT], bytecode = walk->slots[HS_BYTECODE_SLOT];
    int is_there = hs_is_above(walk, fp) && hs_find_method(walk, method);
    int is_running = walk->is_interrupted && walk->r13 - walk->found.address < walk->found.size;
    bytecode = (is_running ? walk->r13 : bytecode) - walk->found.address;
    hs_set_entry(walk, HS_INTERPRETED, method, bytecode < walk->found.size ? bytecode : 0);
    __u64 own = is_there ? HS_BY_SENDER : 0;
    walk->is_sure = !walk->is_interrupted || is_running;
    walk->ways = walk->is_sure ? own
                 : hs_is_above(walk, walk->r13)
                     ? HS_WAYS(HS_IN_FROM_TOP, HS_IN_FROM_RAX, HS_IN_FROM_PUSHED, own)
                     : HS_WAYS(HS_OUT_FROM_TOP, HS_OUT_FROM_R13, own);
    return 0;
}

HS_INLINE int hs_follows_call(struct hs_walk *walk, __u64 pc)
{
    __u64 code = hs_load(walk, pc - 8, 8);
    /* A direct one; then an indirect one with no displacement, one byte of it, or four, each with or without
     * an index. */
    return (code >> 24 & 0xff) == 0xe8 || (code >> 48 & 0xf8ff) == 0xd0ff ||
           (code >> 48 & 0xf8ff) == 0x10ff || (code >> 40 & 0xf8ff) == 0x50ff ||
           (code >> 32 & 0xffff) == 0x54ff || (code >> 16 & 0x78ff) == 0x10ff ||
           (code >> 8 & 0xffff) == 0x94ff;
}

/* C1 pushes the two arguments of some stubs. Returns the bytes that the code at an address takes off again.
 */
HS_INLINE __u64 hs_popped_at(struct hs_walk *walk, __u64 pc)
{
    __u64 code = hs_load(walk, pc, 4), bytes = 0;
    for (int i = 0; i < 2; i++) {
        code >>= (code & 0xff) == 0x41 ? 8 : 0;
        if ((code & 0xf8) != 0x58)
            break;
        code >>= 8;
        bytes += 8;
    }
    return bytes;
}

/* How the instruction at hand says that the frame stands, or 0. `code` begins with the byte before it. */
HS_INLINE __u64 hs_way_at_edge(__u64 code, int is_in_prologue)
{
    __u64 before = code & 0xff, one = code >> 8 & 0xff, three = code >> 8 & 0xffffff;
    int subtracts = (three & ~0x200ULL) == 0xec8148;
    if (one == 0xc3 || (one == 0xe9 && before == 0x5d)) /* ret; or a jump after pop rbp */
        return HS_FROM_TOP;
    if (one == 0x5d || three == 0xec8b48 || three == 0xe58948) /* pop rbp; mov rbp, rsp */
        return HS_FROM_PUSHED;
    if (is_in_prologue && subtracts)
        return before == 0x55 || before == 0xec || before == 0xe5 ? HS_FROM_PUSHED : HS_FROM_TOP;
    if (is_in_prologue && (three == 0x6c8948 || three == 0xac8948)) /* mov [rsp + n], rbp */
        return HS_BY_SIZE_UNSAVED;
    if (is_in_prologue)
        return one == 0x55 || three == 0x248489 ? HS_FROM_TOP : 0; /* push rbp; a probe of the stack */
    /* The poll for a safepoint that comes before a return: cmp rsp and ja, or in JDK 11 mov and test. */
    if (three == 0x673b49 || three == 0xa73b49 || ((three & 0xffff) == 0x870f && code >> 56 == 0xc3) ||
        (three == 0x978b4d && before == 0x5d) || (code >> 8 & 0xffffffff) == 0xc3028541)
        return HS_FROM_TOP;
    return 0;
}

HS_FUNCTION int hs_plan_compiled(struct hs_walk *walk)
{
    if (!walk)
        return 0;
    const struct hs_known *blob = &walk->found;
    __u64 edge = 0, ways = HS_WAYS(HS_BY_SIZE, HS_BY_SCAN);
    if (walk->is_interrupted) {
        __u64 code = hs_load(walk, walk->frame.pc - 1, 8);
        if (!(walk->frame.sp & 15) && hs_popped_at(walk, walk->frame.pc) == 16)
            walk->frame.sp += 16;
        edge = blob->part == HS_IN_STUBS ? HS_FROM_TOP : hs_way_at_edge(code, blob->part == HS_IN_PROLOGUE);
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
    __u64 edge = walk->is_interrupted ? hs_way_at_edge(hs_load(walk, walk->frame.pc - 1, 8), 0) : 0;
    hs_set_entry(walk, HS_STUB, walk->found.address, 0);
    if (walk->found.part == HS_IN_UPCALL) {
        if (walk->is_interrupted && hs_load(walk, walk->frame.pc, 2) == 0x4855) /* push rbp, and then a mov */
            edge = HS_FROM_TOP;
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
    if (walk->is_interrupted)
        ways = HS_WAYS(HS_FROM_TOP, HS_IN_FROM_TOP, HS_IN_FROM_RAX, HS_FROM_TOP | HS_TO_NATIVE) | ways << 32;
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
    } else if (way == HS_BY_LINK || way == HS_IN_BY_LINK) {
        hs_take_saved(walk, fp + 8);
        if (fp - sp > HS_LARGEST_STUB_FRAME && walk->is_interrupted)
            return 0;
    } else if (way == HS_BY_LINK_PAST_WORD) {
        hs_read_stack(walk, walk->slots, 24, fp);
        walk->caller = (struct hs_frame){walk->slots[2], fp + 24, walk->slots[0]};
    } else if (way == HS_BY_SIZE || way == HS_BY_SIZE_UNSAVED || way == HS_BY_SCAN) {
        hs_take_saved(walk, way == HS_BY_SCAN ? end + walk->scanned : end - 8);
        walk->caller.fp = way == HS_BY_SIZE_UNSAVED ? fp : walk->caller.fp;
    } else if (way == HS_FROM_PUSHED || way == HS_IN_FROM_PUSHED) {
        hs_take_saved(walk, sp + 8);
    } else {
        __u64 pc = way == HS_IN_FROM_RAX    ? walk->rax
                   : way == HS_OUT_FROM_R13 ? walk->r13
                                            : hs_load_stack(walk, sp);
        walk->caller = (struct hs_frame){pc, sp + 8, fp};
    }
    if (way >= HS_IN_FROM_TOP)
        walk->caller.sp = way >= HS_OUT_FROM_TOP ? walk->rbx : walk->r13;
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
