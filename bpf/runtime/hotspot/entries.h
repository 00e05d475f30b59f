/* What a step makes of a frame. */
#pragma once

#include "bpf/runtime/hotspot/code.h"

/* The words of an interpreted frame. */
enum hs_slot {
    HS_BYTECODE_SLOT = 0,
    HS_LOCALS_SLOT = 1,
    HS_METHOD_SLOT = UW_CALL_PUSH ? 5 : 6,
    HS_CALLING_SLOT, /* 0 unless it is calling another method */
    HS_SENDER_SLOT,
    HS_LINK_SLOT,
    HS_SLOTS = HS_LINK_SLOT + 2
};

enum hs_outcome { HS_SEEKING, HS_STEPPED, HS_LEFT, HS_LOST, HS_FULL };

HS_INLINE __u64 hs_load_stack(struct hs_walk *walk __attribute__((unused)), __u64 address)
{
    __u64 word = 0;
    hs_read_stack(walk, &word, 8, address);
    return word;
}

HS_INLINE void hs_set_entry(struct hs_walk *walk, enum hs_kind kind, __u64 address, __u64 place)
{
    walk->entry_since = kind == HS_INTERPRETED || kind == HS_COMPILED ? walk->found.since : 0;
    walk->entry = (struct hs_entry){address, address ? walk->found.identity : 0, (__u16)place,
                                    (__u16)(kind << HS_KIND_SHIFT | walk->depth)};
}

HS_INLINE int hs_add_entry(struct hs_walk *walk, enum hs_outcome outcome)
{
    __u64 count = walk->count;
    HS_OPAQUE(count);
    if (count >= HS_MAX_ENTRIES)
        return HS_FULL;
    walk->entries[count] = walk->entry;
    walk->count++;
    walk->depth++;
    return outcome;
}

/* Goes on to the caller. */
HS_INLINE int hs_leave(struct hs_walk *walk)
{
    __u64 kind = walk->entry.frame >> HS_KIND_SHIFT;
    walk->was_java = kind == HS_INTERPRETED || kind == HS_COMPILED;
    walk->frame = walk->caller;
    walk->ways = walk->is_interrupted = 0;
    return hs_add_entry(walk, HS_STEPPED);
}
