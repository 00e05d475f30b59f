/*
 * The outer frames of a virtual thread. The VM moves them to chunks in the heap when the thread yields, and
 * back a few at a time as it returns to them. They are walked between the barrier that the last frame on the
 * stack returns to, and that one's caller.
 */
#pragma once

#include "bpf/runtime/hotspot/entries.h"

/* In the frame that has entered a continuation: the like frame of an enclosing one, and that object. */
#define HS_ENTRY_PARENT 8
#define HS_ENTRY_CONTINUATION 16
#define HS_ZGC_COLOUR 12 /* of the four bits from here on one is set, and the address follows it */
#define HS_MOST_EMPTY_CHUNKS 4

HS_INLINE __u64 hs_variable(struct hs_walk *walk, enum hs_variable which, __u32 size)
{
    return hs_load(walk, walk->base + walk->layout.variables[which], size);
}

HS_FUNCTION __u64 hs_follow(struct hs_walk *walk, __u64 field)
{
    if (!walk)
        return 0;
    if (!hs_variable(walk, HS_IS_COMPRESSED, 1)) {
        __u64 wide = hs_load(walk, field, 8), colour = wide >> HS_ZGC_COLOUR & 15;
        int is_coloured = walk->layout.variables[HS_ZGC_SHIFT] && hs_variable(walk, HS_ZGC_SHIFT, 8);
        return is_coloured ? wide >> (HS_ZGC_COLOUR + 1 + colour / 2 - colour / 8) : wide;
    }
    __u64 narrow = hs_load(walk, field, 4);
    return narrow
               ? hs_variable(walk, HS_HEAP_BASE, 8) + (narrow << (hs_variable(walk, HS_HEAP_SHIFT, 4) & 63))
               : 0;
}

HS_INLINE __u64 hs_chunk_field(struct hs_walk *walk, enum hs_variable offset)
{
    return walk->frozen.chunk + hs_variable(walk, offset, 4);
}

/* Turns to the first chunk with frames, from one on. Returns 0 if there is none, and -1 if it is not the
 * thread's, as while the collector moves it. */
HS_FUNCTION int hs_enter_chunk(struct hs_walk *walk, __u64 chunk)
{
    if (!walk)
        return -1;
    struct hs_frozen *frozen = &walk->frozen;
    for (int i = 0; i < HS_MOST_EMPTY_CHUNKS; i++) {
        if (!(frozen->chunk = chunk))
            return 0;
        if (hs_follow(walk, hs_chunk_field(walk, HS_CHUNK_OWNER)) != frozen->continuation)
            break;
        __u64 start = hs_chunk_field(walk, HS_CHUNK_STACK);
        frozen->sp = frozen->own_sp = start + 8 * hs_load(walk, hs_chunk_field(walk, HS_CHUNK_SP), 4);
        frozen->end = start + 8 * hs_load(walk, hs_chunk_field(walk, HS_CHUNK_BOTTOM), 4);
        if (frozen->sp < frozen->end)
            return 1;
        chunk = hs_follow(walk, hs_chunk_field(walk, HS_CHUNK_PARENT));
    }
    return -1;
}

/* Makes the entry of the chunk's next frame, and passes it. Its links count in words from where they are. */
HS_FUNCTION int hs_pass_frozen(struct hs_walk *walk)
{
    if (!walk)
        return 0;
    struct hs_frozen *frozen = &walk->frozen;
    hs_read(walk, walk->slots, 16, frozen->sp - 16);
    __u64 fp = frozen->sp - 16 + 8 * walk->slots[0], pc = walk->slots[1];
    walk->address = pc - 1;
    if (hs_is_interpreter(walk, pc)) {
        if (fp - frozen->sp >= frozen->end - frozen->sp)
            return 0;
        hs_read(walk, walk->slots, 8 * HS_LINK_SLOT, fp - 8ULL * HS_LINK_SLOT);
        __u64 method = walk->slots[HS_METHOD_SLOT], bytecode = walk->slots[HS_BYTECODE_SLOT];
        frozen->own_sp = fp + 8 * walk->slots[HS_SENDER_SLOT];
        frozen->sp = fp + 8 * walk->slots[HS_LOCALS_SLOT] + 8 < frozen->end ? fp + 16 : frozen->end;
        if (!hs_find_method(walk, method))
            return 0;
        bytecode -= walk->found.address;
        hs_set_entry(walk, HS_INTERPRETED, method, bytecode < walk->found.size ? bytecode : 0);
        return 1;
    }
    if (!hs_is_generated(walk, pc) || !hs_find_blob(walk, pc) || !walk->found.identity || !walk->found.size)
        return 0;
    if (walk->found.original_pc >= 0)
        walk->address = hs_load(walk, frozen->own_sp + (__u32)walk->found.original_pc, 8) - 1;
    frozen->own_sp += walk->found.size;
    frozen->sp = frozen->own_sp + 16 < frozen->end ? frozen->own_sp : frozen->end;
    hs_set_entry(walk, HS_COMPILED, walk->found.address, HS_AT_CALL);
    return 1;
}

HS_INLINE __u64 hs_mark_of_entry(const struct hs_walk *walk)
{
    return hs_mix(hs_mix(walk->entry.place, walk->address), walk->entry.address);
}

/* While the VM freezes frames, they are for a moment in both places. The two innermost tell. */
HS_INLINE void hs_note_top(struct hs_walk *walk)
{
    if (walk->count > 1)
        return;
    walk->frozen.tops[walk->count & 1] = hs_mark_of_entry(walk);
    if (!walk->count)
        walk->frozen.running = walk->is_interrupted && walk->entry.identity ? walk->entry.address : 0;
}

/* Whether the stub that has been found is one that thaws. Those share a blob. */
HS_INLINE int hs_is_thawing(struct hs_walk *walk)
{
    __u64 first = walk->layout.variables[HS_THAW] ? hs_variable(walk, HS_THAW, 8) : 0;
    return first >= walk->found.address && first <= walk->frame.pc;
}

/* If the proposed caller has entered a continuation that has yielded, returns its latest chunk. */
HS_FUNCTION __u64 hs_find_tail(struct hs_walk *walk)
{
    if (!walk || !walk->layout.variables[HS_THAW])
        return 0;
    struct hs_frozen *frozen = &walk->frozen;
    frozen->entry = hs_variable(walk, HS_ENTRY_RETURN, 8);
    if (!hs_find_blob(walk, frozen->entry))
        return 0;
    __u64 frame = walk->caller.sp - walk->found.size;
    frozen->continuation = hs_load_stack(walk, frame + HS_ENTRY_CONTINUATION);
    if (!frozen->continuation || hs_load_stack(walk, frame + HS_ENTRY_PARENT))
        return 0;
    __u64 tail = hs_follow(walk, frozen->continuation + hs_variable(walk, HS_TAIL, 4));
    return hs_follow(walk, tail + hs_variable(walk, HS_CHUNK_OWNER, 4)) == frozen->continuation ? tail : 0;
}

/* At the barrier, whose caller has been found. Returns 0 if its entry is to stand for them all. */
HS_FUNCTION int hs_find_frozen(struct hs_walk *walk)
{
    if (!walk || !walk->is_still)
        return 0;
    struct hs_frozen *frozen = &walk->frozen;
    if (hs_enter_chunk(walk, hs_find_tail(walk)) != 1) {
        frozen->chunk = 0;
        return 0;
    }
    frozen->may_be_twice = !frozen->running || frozen->running == hs_variable(walk, HS_YIELD_BLOB, 8);
    return 1;
}

HS_FUNCTION int hs_step_frozen(struct hs_walk *walk)
{
    if (!walk)
        return HS_LOST;
    struct hs_frozen *frozen = &walk->frozen;
    int has_more = frozen->sp < frozen->end
                       ? 1
                       : hs_enter_chunk(walk, hs_follow(walk, hs_chunk_field(walk, HS_CHUNK_PARENT)));
    if (has_more == 1 && hs_pass_frozen(walk)) {
        __u64 mark = hs_mark_of_entry(walk);
        int is_twice = frozen->may_be_twice && (mark == frozen->tops[0] || mark == frozen->tops[1]);
        frozen->may_be_twice = 0;
        if (!is_twice)
            return hs_add_entry(walk, HS_STEPPED);
    }
    frozen->chunk = 0;
    walk->address = walk->frame.pc - 1;
    hs_set_entry(walk, HS_FROZEN, 0, 0);
    if (!has_more && hs_find_blob(walk, frozen->entry)) {
        walk->address = frozen->entry - 1;
        hs_set_entry(walk, HS_COMPILED, walk->found.address, HS_AT_CALL);
    }
    return hs_leave(walk);
}
