/* The ways from a frame to its caller. x86.h and arm64.h say which of them an instruction allows. */
#pragma once

#include "bpf/runtime/hotspot/entries.h"

#define HS_LARGEST_STUB_FRAME 4096
#define HS_FIXED_FRAME (8ULL * HS_LINK_SLOT + 8) /* what an interpreted frame has below its frame pointer */

enum hs_way {
    HS_BY_SIZE = 1,
    HS_BY_SIZE_UNSAVED, /* the frame pointer is still in its register */
    HS_FROM_TOP,        /* the return address is where a call leaves it */
    HS_FROM_PUSHED,
    HS_BY_LINK,
    HS_BY_LINK_PAST_WORD, /* a stub has pushed one before it made its frame */
    HS_BY_SENDER,
    HS_BY_SCAN,
    /* The interpreter moves the return address about, and has the caller's stack pointer in one register on
     * the way in, and in another on the way out. */
    HS_IN_FROM_TOP,
    HS_IN_FROM_RAX,
    HS_IN_FROM_PUSHED,
    HS_IN_BY_LINK,
    HS_OUT_FROM_TOP,
    HS_OUT_FROM_R13,
    HS_OUT_BY_LINK,
    HS_TO_NATIVE = 0x40, /* added to one of them */
};

#define HS_EIGHT_WAYS(a, b, c, d, e, f, g, h, ...)                                                           \
    ((__u64)(a) | (b) << 8 | (c) << 16 | (__u64)(d) << 24 | (__u64)(e) << 32 | (__u64)(f) << 40 |            \
     (__u64)(g) << 48 | (__u64)(h) << 56)
#define HS_WAYS(...) HS_EIGHT_WAYS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0)

HS_INLINE int hs_is_above(const struct hs_walk *walk, __u64 address)
{
    return address - walk->frame.sp < HS_LARGEST_FRAME;
}

HS_INLINE void hs_note_callee(struct hs_walk *walk)
{
    if (hs_find_method(walk, walk->registers.callee))
        hs_set_entry(walk, HS_INTERPRETED, walk->registers.callee, 0);
    else
        hs_set_entry(walk, HS_PASSAGE, 0, 0);
}

/* Makes the entry of the interpreted frame at the frame pointer. Returns the way out of it, or 0 if there is
 * none. */
HS_INLINE __u64 hs_note_interpreted(struct hs_walk *walk)
{
    __u64 fp = walk->frame.fp;
    hs_read_stack(walk, walk->slots, 8 * (HS_CALLING_SLOT + 1), fp - 8ULL * HS_LINK_SLOT);
    __u64 method = walk->slots[HS_METHOD_SLOT], bytecode = walk->slots[HS_BYTECODE_SLOT];
    walk->is_calling = walk->slots[HS_CALLING_SLOT] != 0;
    int is_there = hs_is_above(walk, fp) && hs_find_method(walk, method);
    int is_running =
        walk->is_interrupted && walk->registers.bytecode - walk->found.address < walk->found.size;
    bytecode = (is_running ? walk->registers.bytecode : bytecode) - walk->found.address;
    hs_set_entry(walk, HS_INTERPRETED, method, bytecode < walk->found.size ? bytecode : 0);
    walk->is_sure = !walk->is_interrupted || is_running;
    return is_there ? HS_BY_SENDER : 0;
}
