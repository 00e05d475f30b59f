/* What HotSpot's code does on x86-64. */
#pragma once

#include "bpf/runtime/hotspot/ways.h"

#define HS_RAX 10
#define HS_RBX 5
#define HS_R13 2

HS_INLINE void hs_take_registers(struct hs_walk *walk, const __u64 *regs)
{
    walk->registers = (struct hs_registers){.link = regs[HS_RAX],
                                            .callee = regs[HS_RBX],
                                            .bytecode = regs[HS_R13],
                                            .sp_in = regs[HS_R13],
                                            .sp_out = regs[HS_RBX]};
}

HS_INLINE __u64 hs_top(struct hs_walk *walk)
{
    return hs_load_stack(walk, walk->frame.sp);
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

/* How the instruction at hand says that the frame stands, or 0. */
HS_INLINE __u64 hs_way_at_edge(struct hs_walk *walk, int is_in_prologue)
{
    __u64 code = hs_load(walk, walk->frame.pc - 1, 8);
    __u64 before = code & 0xff, one = code >> 8 & 0xff, three = code >> 8 & 0xffffff;
    int subtracts = (three & ~0x200ULL) == 0xec8148;
    if (walk->found.part == HS_IN_UPCALL && (three & 0xffff) == 0x4855) /* push rbp, and then a mov */
        return HS_FROM_TOP;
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

/* For an interrupted interpreter. `own` is the way out of the frame at the frame pointer. */
HS_INLINE void hs_plan_bytecode(struct hs_walk *walk, __u64 own)
{
    __u64 built = walk->frame.fp - walk->frame.sp;
    if (built < HS_FIXED_FRAME) {
        hs_note_callee(walk);
        walk->is_sure = 0;
        walk->ways = built ? HS_BY_SENDER : HS_IN_BY_LINK;
        return;
    }
    walk->ways = walk->is_sure ? own
                 : hs_is_above(walk, walk->registers.sp_in)
                     ? HS_WAYS(HS_IN_FROM_TOP, HS_IN_FROM_RAX, HS_IN_FROM_PUSHED, own)
                     : HS_WAYS(HS_OUT_FROM_TOP, HS_OUT_FROM_R13, own);
}
