/*
 * Finds the function in a frame of V8's. The collector moves closures at any time, so this must be done at
 * the sample. The file that includes this defines V8_FUNCTION, and `v8_read(walk, into, size, address)` and
 * `v8_read_stack` likewise, which are 0 on success and else leave zeros.
 */
#pragma once

#include "bpf/runtime/v8/vm.h"

#define V8_INLINE static inline __attribute__((always_inline))
#define V8_OPAQUE(value) __asm__ volatile("" : "+r"(value))
#define V8_OFFSET_REGISTER (UW_CALL_PUSH ? 8 : 19) /* r9, or x19 */
/* Moving or freeing a shared function and using its memory again takes a full collection, and so longer. */
#define V8_FRESH_NS 2000000

/* The words below a frame pointer. */
enum v8_slot {
    V8_OFFSET_SLOT,
    V8_BYTECODE_SLOT,
    V8_ARGUMENTS_SLOT,
    V8_CLOSURE_SLOT,
    V8_CONTEXT_SLOT,
    V8_SLOTS
};

V8_INLINE int v8_is_object(__u64 word)
{
    return (word & 7) == 1 && word >> 12 && !(word >> 48);
}

V8_INLINE __u64 v8_load(struct v8_walk *walk __attribute__((unused)), __u64 address, __u32 size)
{
    __u64 value = 0;
    v8_read(walk, &value, size, address);
    return value;
}

V8_INLINE __u64 v8_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

V8_INLINE __u16 v8_print(struct v8_walk *walk, __u64 pc)
{
    return (__u16)v8_mix(0, v8_load(walk, pc, 4));
}

V8_INLINE __u64 v8_field(const struct v8_walk *walk, __u64 offset)
{
    V8_OPAQUE(offset);
    return *(const __u64 *)&walk->fields[offset & (V8_SHARED_BYTES - 8)];
}

/* Fills `fields`, and makes `identity` of its script's number and its own within that. 0 if it is no
 * function. */
V8_FUNCTION int v8_identify(struct v8_walk *walk, __u64 shared)
{
    if (!walk || !v8_is_object(shared))
        return 0;
    const struct v8_layout *layout = &walk->layout;
    __u64 size = layout->shared_size;
    V8_OPAQUE(size);
    if (size > V8_SHARED_BYTES || v8_read(walk, walk->fields, size, shared - 1))
        return 0;
    __u64 map = v8_field(walk, 0), script = v8_field(walk, layout->script);
    if (!(map & 7)) /* the collector is moving it, and has left its new address there */
        map = v8_load(walk, map, 8);
    if (!map ||
        (map != walk->shared_map && v8_load(walk, map - 1 + layout->map_type, 2) != layout->shared_type))
        return 0;
    walk->shared_map = map;
    __u64 id = v8_load(walk, script - 1 + layout->script_id, 8);
    __u32 literal = (__u32)(v8_field(walk, layout->literal_id) >> (layout->literal_id & 4 ? 32 : 0));
    walk->identity = (__u32)v8_mix((__u32)id ? 0 : id, literal);
    return 1;
}

V8_INLINE void v8_begin(struct v8_walk *walk, const __u64 *regs)
{
    __u64 top = regs[UW_AUX];
    if (UW_CALL_PUSH)
        v8_read_stack(walk, &top, 8, regs[UW_SP]);
    walk->leaf = (struct v8_leaf){top, (__u32)regs[V8_OFFSET_REGISTER], v8_print(walk, regs[UW_PC]),
                                  top >> 16 && !(top >> 48) ? v8_print(walk, top) : 0};
    walk->count = 0;
}

V8_INLINE struct v8_known *v8_known_at(struct v8_walk *walk, __u64 key)
{
    __u64 place = key >> 20;
    V8_OPAQUE(place);
    return &walk->known[place & (V8_KNOWN - 1)];
}

/* Fills `found`, or returns 0. */
V8_FUNCTION int v8_find_shared(struct v8_walk *walk, __u64 closure)
{
    if (!walk)
        return 0;
    __u64 shared = v8_load(walk, closure - 1 + walk->layout.shared, 8);
    __u64 key = v8_mix(v8_mix(0, walk->number), shared);
    struct v8_known *known = v8_known_at(walk, key);
    if (known->key != key || walk->now - known->seen >= V8_FRESH_NS) {
        if (!v8_identify(walk, shared))
            return 0;
        walk->has_news |= known->key != key || known->identity != walk->identity;
        *known = (struct v8_known){key, 0, shared, walk->identity, 0};
    }
    known->seen = walk->now;
    walk->found = *known;
    return 1;
}

/* Returns 1 if there is no room for more. */
V8_FUNCTION int v8_add_frame(struct v8_walk *walk)
{
    if (!walk)
        return 1;
    __u64 *slots = walk->slots, height = walk->fp - walk->sp, count = walk->count;
    if (height < 16 || height > V8_LARGEST_FRAME ||
        v8_read_stack(walk, slots, 8ULL * V8_SLOTS, walk->fp - 8ULL * V8_SLOTS) ||
        !v8_is_object(slots[V8_CONTEXT_SLOT]) || !v8_is_object(slots[V8_CLOSURE_SLOT]))
        return 0;
    int has_bytecode =
        height >= 8ULL * V8_SLOTS && v8_is_object(slots[V8_BYTECODE_SLOT]) && !(__u32)slots[V8_OFFSET_SLOT];
    /* A caller's code or bytecode tells its function even if another closure has taken the address of its
     * own. */
    __u64 key = v8_mix(v8_mix(v8_mix(v8_mix(1, walk->number), walk->pc), slots[V8_CLOSURE_SLOT]),
                       has_bytecode ? slots[V8_BYTECODE_SLOT] : 0);
    struct v8_known *call = v8_known_at(walk, key);
    if (!count || call->key != key || walk->now - call->seen >= V8_FRESH_NS) {
        if (!v8_find_shared(walk, slots[V8_CLOSURE_SLOT]))
            return 0;
        *call = (struct v8_known){key, 0, walk->found.shared, walk->found.identity, v8_print(walk, walk->pc)};
    }
    call->seen = walk->now;
    V8_OPAQUE(count);
    if (count >= V8_MAX_ENTRIES) {
        walk->entries[V8_MAX_ENTRIES - 1].flags |= V8_TOO_DEEP;
        return 1;
    }
    __u32 offset = has_bytecode ? (slots[V8_OFFSET_SLOT] >> 32) % (1 << 30) : 0;
    walk->entries[count] = (struct v8_entry){
        call->shared, call->identity, (__u32)walk->fp, offset, 0, (__u16)walk->frame, (__u16)call->print};
    walk->count++;
    return 0;
}
