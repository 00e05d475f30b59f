/*
 * Finds the blob of generated code around an address, and tells methods apart. The file that includes this
 * defines HS_FUNCTION, and `hs_read(walk, into, size, address)`, which is 0 on success and else leaves zeros.
 */
#pragma once

#include "bpf/runtime/hotspot/vm.h"

#define HS_INLINE static inline __attribute__((always_inline))
#define HS_OPAQUE(value) __asm__ volatile("" : "+r"(value))
#define HS_FREE_SEGMENT 0xff
#define HS_UPCALL 0x6c6c61637075 /* "upcall", with which the name of such a stub begins */
#define HS_MAX_HOPS 48
#define HS_LARGEST_FRAME (1 << 20)
/* Freeing what was on a stack and using its memory again takes a collection, and so takes longer than this.
 */
#define HS_FRESH_NS 2000000

HS_INLINE __u64 hs_load(struct hs_walk *walk __attribute__((unused)), __u64 address, __u32 size)
{
    __u64 value = 0;
    hs_read(walk, &value, size, address);
    return value;
}

HS_INLINE __u64 hs_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

HS_INLINE int hs_is_generated(const struct hs_walk *walk, __u64 address)
{
    return address - walk->code.start < walk->code.size;
}

HS_INLINE int hs_is_interpreter(const struct hs_walk *walk, __u64 address)
{
    return address - walk->code.interpreter < walk->code.interpreter_size;
}

HS_FUNCTION int hs_find_heap(struct hs_walk *walk, __u64 index, __u64 address)
{
    if (!walk)
        return 0;
    HS_OPAQUE(index);
    struct hs_heap *heap = &walk->code.heaps[index & (HS_MAX_HEAPS - 1)];
    __u64 start = hs_load(walk, address + walk->layout.heap_start, 8);
    __u64 end = hs_load(walk, address + walk->layout.heap_end, 8);
    __u64 low = walk->code.start, high = low + walk->code.size;
    if (!start || end <= start)
        return 0;
    *heap = (struct hs_heap){start, end - start, hs_load(walk, address + walk->layout.heap_map, 8),
                             hs_load(walk, address + walk->layout.heap_shift, 4) & 63};
    walk->code.start = low && low < start ? low : start;
    walk->code.size = (high > end ? high : end) - walk->code.start;
    return 0;
}

/* A VM that is starting has only some of it, and is read again each time. */
HS_FUNCTION int hs_find_code(struct hs_walk *walk)
{
    if (!walk)
        return 0;
    const struct hs_layout *layout = &walk->layout;
    struct hs_code *code = &walk->code, *kept = &walk->codes[walk->number % HS_KNOWN_VMS];
    *code = *kept;
    if (code->number == walk->number)
        return 0;
    __builtin_memset(code, 0, sizeof *code);
    __u64 heaps = hs_load(walk, walk->base + layout->heaps, 8);
    __u64 queue = hs_load(walk, walk->base + layout->interpreter, 8);
    __u64 count = hs_load(walk, heaps + layout->array_length, 4);
    __u64 items = hs_load(walk, heaps + layout->array_items, 8);
    for (__u64 i = 0; i < HS_MAX_HEAPS && i < count; i++)
        hs_find_heap(walk, i, hs_load(walk, items + 8 * i, 8));
    code->call_return = hs_load(walk, walk->base + layout->call_return, 8);
    code->interpreter = hs_load(walk, queue + layout->queue_start, 8);
    code->interpreter_size = hs_load(walk, queue + layout->queue_size, 4);
    /* The interpreter gives back the room that it did not need, and has done so when Java first runs. */
    __u64 root = walk->frame.pc;
    if (code->call_return && hs_is_interpreter(walk, root)) {
        code->number = walk->number;
        *kept = *code;
    }
    return 0;
}

/* Of the blob in `header`. */
HS_INLINE __u64 hs_field(const struct hs_walk *walk, __u64 offset)
{
    __u64 value;
    offset += walk->layout.block_size;
    HS_OPAQUE(offset);
    __builtin_memcpy(&value, &walk->header[offset & (HS_HEADER_BYTES - 1)], 8);
    return value;
}

/* The address of one of its parts. */
HS_INLINE __u64 hs_part(const struct hs_walk *walk, __u64 blob, __u64 field)
{
    __u64 value = hs_field(walk, field);
    return walk->layout.has_offsets ? blob + (__u32)value : value;
}

/* Fills `header`. Returns 0 unless the blob is in use. */
HS_INLINE int hs_read_header(struct hs_walk *walk, __u64 blob)
{
    __u64 size = walk->layout.block_size + walk->layout.compiled_size;
    HS_OPAQUE(size);
    return size <= HS_HEADER_BYTES && !hs_read(walk, walk->header, size, blob - walk->layout.block_size) &&
           walk->header[walk->layout.block_is_used % HS_HEADER_BYTES] == 1;
}

/* 0 for a stub. */
HS_INLINE __u32 hs_compile_id(const struct hs_walk *walk)
{
    int is_method = (__u16)hs_field(walk, walk->layout.header_size) == walk->layout.compiled_size;
    return is_method ? (__u32)hs_field(walk, walk->layout.compile_id) + 1 : 0;
}

/* A heap's map has for each segment how far back to look for the start of its block. */
HS_FUNCTION int hs_search_heap(struct hs_walk *walk, __u64 index, __u64 address)
{
    if (!walk)
        return 0;
    HS_OPAQUE(index);
    const struct hs_heap *heap = &walk->code.heaps[index & (HS_MAX_HEAPS - 1)];
    __u64 segment = (address - heap->start) >> (heap->shift & 63);
    for (int i = 0; i < HS_MAX_HOPS && address - heap->start < heap->size; i++) {
        __u64 hop = hs_load(walk, heap->map + segment, 1);
        if (hop == HS_FREE_SEGMENT)
            return 0;
        if (!hop) {
            walk->found.address = heap->start + (segment << (heap->shift & 63)) + walk->layout.block_size;
            return 1;
        }
        segment -= hop;
    }
    return 0;
}

HS_FUNCTION int hs_describe_blob(struct hs_walk *walk, __u64 address)
{
    if (!walk)
        return 0;
    const struct hs_layout *layout = &walk->layout;
    struct hs_known *found = &walk->found;
    __u64 code = hs_part(walk, found->address, layout->code),
          size = (__u32)hs_field(walk, layout->frame_size);
    found->identity = hs_compile_id(walk);
    found->size = size < HS_LARGEST_FRAME / 8 ? 8 * size : 0;
    found->original_pc = -1;
    found->part =
        (__s64)(address - code) < (__s16)hs_field(walk, layout->frame_complete) ? HS_IN_PROLOGUE : HS_IN_BODY;
    if (!found->identity && (hs_load(walk, hs_field(walk, layout->blob_name), 6) | ' ') == HS_UPCALL)
        found->part = HS_IN_UPCALL;
    if (!found->identity)
        return address >= code;
    if (address == hs_part(walk, found->address, layout->deoptimizer) ||
        address == hs_part(walk, found->address, layout->handle_deoptimizer))
        found->original_pc = (__s32)hs_field(walk, layout->original_pc);
    else if (address - found->address >= (__u32)hs_field(walk, layout->stubs))
        found->part = HS_IN_STUBS;
    return address >= code;
}

HS_INLINE struct hs_known *hs_known_at(struct hs_walk *walk, __u64 key)
{
    __u64 slot = key >> 20;
    HS_OPAQUE(slot);
    return &walk->known[slot & (HS_KNOWN - 1)];
}

HS_INLINE void hs_remember(struct hs_walk *walk, struct hs_known *known, __u64 key)
{
    int is_new = known->key != key || known->identity != walk->found.identity;
    walk->has_news |= is_new;
    walk->found.since = is_new ? walk->read_at : known->since;
    walk->found.key = key;
    walk->found.seen = walk->now;
    *known = walk->found;
}

/* Each of these two fills `found`, or returns 0. */
HS_FUNCTION int hs_find_blob(struct hs_walk *walk, __u64 address)
{
    if (!walk)
        return 0;
    __u64 key = hs_mix(hs_mix(0, walk->number), address);
    struct hs_known *known = hs_known_at(walk, key);
    walk->found = *known;
    if (known->key == key &&
        (walk->now - known->seen < HS_FRESH_NS || (known->identity && hs_read_header(walk, known->address) &&
                                                   hs_compile_id(walk) == known->identity))) {
        known->seen = walk->now;
        return 1;
    }
    __u64 heap = 0;
    while (heap < HS_MAX_HEAPS && !hs_search_heap(walk, heap, address))
        heap++;
    if (heap == HS_MAX_HEAPS || !hs_read_header(walk, walk->found.address) ||
        !hs_describe_blob(walk, address))
        return 0;
    hs_remember(walk, known, key);
    return 1;
}

/* A symbol begins with a random number. Generated names mostly differ at their ends. */
HS_INLINE __u64 hs_mix_symbol(struct hs_walk *walk, __u64 hash, __u64 symbol)
{
    const struct hs_layout *layout = &walk->layout;
    __u64 head = hs_load(walk, symbol, 8) & ~(0xffffULL << (8 * layout->symbol_references & 63));
    __u64 length = (__u16)(head >> (8 * layout->symbol_length & 63));
    __u64 tail = length < 4 ? 0 : hs_load(walk, symbol + layout->symbol_text + length - 4, 4);
    return length && hash ? hs_mix(hs_mix(hash, head), tail) : 0;
}

/* Also leaves in `slots` the method's constant part, its pool, its name, its class and that one's name. */
HS_FUNCTION int hs_describe_method(struct hs_walk *walk, __u64 method)
{
    if (!walk)
        return 0;
    const struct hs_layout *layout = &walk->layout;
    __u64 *parts = walk->slots, size = layout->constant_size;
    parts[0] = hs_load(walk, method + layout->constant_part, 8);
    HS_OPAQUE(size);
    if (size > HS_HEADER_BYTES / 2 ||
        hs_read(walk, &walk->header[layout->block_size % (HS_HEADER_BYTES / 2)], size, parts[0]))
        return 0;
    parts[1] = hs_field(walk, layout->pool);
    parts[2] =
        hs_load(walk, parts[1] + layout->pool_size + 8ULL * (__u16)hs_field(walk, layout->name_index), 8);
    parts[3] = hs_load(walk, parts[1] + layout->holder, 8);
    parts[4] = hs_load(walk, parts[3] + layout->class_name, 8);
    walk->found.address = parts[0] + size;
    walk->found.size = (__u16)hs_field(walk, layout->bytecode_size);
    __u64 hash = hs_mix_symbol(walk, hs_mix_symbol(walk, walk->found.size + 1, parts[2]), parts[4]);
    walk->found.identity = (__u32)hash | 1;
    return hash != 0;
}

HS_FUNCTION int hs_find_method(struct hs_walk *walk, __u64 method)
{
    if (!walk || method & 7)
        return 0;
    __u64 key = hs_mix(hs_mix(1, ~walk->number), method);
    struct hs_known *known = hs_known_at(walk, key);
    walk->found = *known;
    if ((known->key != key || walk->now - known->seen >= HS_FRESH_NS) && !hs_describe_method(walk, method))
        return 0;
    hs_remember(walk, known, key);
    return 1;
}
