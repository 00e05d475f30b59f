/*
 * Reads a VM's functions. Like the rest of the walk it is compiled into both the BPF program and the C
 * module. The file that includes it first defines VM_IS_JIT, VM_FUNCTION, and `vm_read(walk, into, size,
 * address)` and `vm_read_stack` likewise, which are 0 on success. The verifier checks each VM_FUNCTION once,
 * by itself, and lets them nest four deep here.
 */
#pragma once

#include "bpf/runtime/lua_common/vm.h"

#define VM_OPAQUE(value) __asm__ volatile("" : "+r"(value))
#define VM_HASHED_NAMES 4
#define VM_NAME_BYTES 40
#define VM_SETTLED 16

_Static_assert(sizeof((struct vm_walk *)0)->items / VM_HASHED_NAMES == VM_LARGEST_ITEM,
               "they are read at once");

VM_INLINE __u64 vm_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

/* Adds the start of some bytes to the hash. */
VM_FUNCTION int vm_hash_text(struct vm_walk *walk, __u64 address, __u64 size)
{
    if (!walk)
        return 0;
    __u64 hash = vm_mix(walk->hash, size);
    __builtin_memset(walk->text, 0, sizeof walk->text);
    VM_OPAQUE(size);
    if (size > sizeof walk->text)
        size = sizeof walk->text;
    walk->has_gap |= (__u32)vm_read(walk, walk->text, size, address);
    for (unsigned i = 0; i < sizeof walk->text / 8; i++)
        hash = vm_mix(hash, walk->text[i]);
    walk->hash = hash;
    return 0;
}

/* Lua's own hash is often the same for two names that end in numbers, so their ends are added. */
VM_INLINE void vm_hash_name(struct vm_walk *walk, __u64 address)
{
    if (!address)
        return;
    const struct vm_layout *layout = &walk->info.layout;
    __u64 text = layout->string.text, room = BLOCK_BYTES - address % BLOCK_BYTES;
    __u64 size = room < text ? 0 : room - text < VM_NAME_BYTES ? room - text : VM_NAME_BYTES;
    __u64 whole = text + size;
    VM_OPAQUE(whole);
    if (vm_read(walk, walk->object, (__u8)whole, address)) {
        walk->has_gap = 1;
    } else if (walk->object[layout->tag] == VM_STRING_TAG) {
        __u64 length = vm_string_length(layout, walk->object), end = length < size ? length : size;
        __u64 last = text + (end < 8 ? 0 : end - 8), mask = end < 8 ? (1ULL << 8 * end) - 1 : ~0ULL;
        VM_OPAQUE(last);
        walk->hash = vm_mix(vm_mix(walk->hash, vm_int(walk->object, layout->string.hash)),
                            vm_word(walk->object, (__u8)last) & mask);
    }
}

/* Adds the first strings of an array to the hash. In an array of values, a tag follows each. */
VM_FUNCTION int vm_hash_names(struct vm_walk *walk, __u64 address, __u64 count, __u64 stride, int are_values)
{
    __u64 size = (count < VM_HASHED_NAMES ? count : VM_HASHED_NAMES) * stride;
    if (!size)
        return 0;
    VM_OPAQUE(size);
    if (!walk || size > sizeof walk->items)
        return 0;
    __builtin_memset(walk->items, 0, sizeof walk->items);
    walk->has_gap |= (__u32)vm_read(walk, walk->items, size, address);
    for (__u64 i = 0; i < VM_HASHED_NAMES; i++) {
        __u64 at = i * stride / 8;
        VM_OPAQUE(at);
        if (VM_IS_JIT)
            vm_hash_name(walk, walk->items[at & 7] >> (8 * i * stride & 32) & ~walk->info.layout.high_bits);
        else if (!are_values || (walk->items[(at + PUC_VALUE_TAG / 8) & 7] & PUC_TYPE_BITS) == VM_STRING_TAG)
            vm_hash_name(walk, walk->items[at & 7]);
    }
    return 0;
}

VM_INLINE void vm_hash_array(struct vm_walk *walk, const struct vm_array *array, int are_values)
{
    vm_hash_names(walk, vm_word(walk->fields, array->items), vm_int(walk->fields, array->count),
                  array->stride, are_values);
}

/* Generated chunks can differ in nothing but their names, and get each other's addresses. */
VM_INLINE void vm_identify_names(struct vm_walk *walk)
{
    const __typeof__(walk->info.layout.prototype) *at = &walk->info.layout.prototype;
    walk->hash = walk->has_gap = 0;
    if (VM_IS_JIT) {
        /* Constants lie below their address, and the names of variables end the prototype. */
        __u64 count = vm_int(walk->fields, at->constants.count),
              names = vm_reference(&walk->info.layout, walk->fields, at->upvalues.items);
        count = count < VM_HASHED_NAMES ? count : VM_HASHED_NAMES;
        vm_hash_names(walk,
                      vm_reference(&walk->info.layout, walk->fields, at->constants.items) -
                          at->constants.stride * count,
                      count, at->constants.stride, 0);
        if (names)
            vm_hash_text(walk, names, walk->prototype + vm_int(walk->fields, at->locals.count) - names);
    } else {
        vm_hash_array(walk, &at->constants, 1);
        vm_hash_array(walk, &at->locals, 0);
        vm_hash_array(walk, &at->upvalues, 0);
    }
    /* A page may be swapped out, or being copied after a fork. Half a hash would pass for another function.
     */
    walk->identity.names = walk->has_gap ? 0 : (__u32)walk->hash | 1;
}

/* Finds a function among those met before, or adds it. */
VM_INLINE struct vm_known *vm_recall(struct vm_walk *walk, __u64 function)
{
    __u64 hash = vm_mix(0, function), slot = hash >> 40;
    VM_OPAQUE(slot);
    struct vm_known *known = &walk->known[slot & (VM_KNOWN - 1)];
    if (known->key != (__u32)hash) {
        *known = (struct vm_known){(__u32)hash, 0, 0};
        walk->has_news = 1;
    }
    return known;
}

/* Where the bytes are of the string whose header is in `object`. */
VM_INLINE __u64 vm_text_of(struct vm_walk *walk, __u64 string)
{
    const struct vm_layout *layout = &walk->info.layout;
    __u64 text = string + layout->string.text;
    if (!VM_IS_JIT && layout->string.is_long_apart && walk->object[layout->tag] != VM_STRING_TAG)
        vm_read(walk, &text, sizeof text, text);
    return text;
}

/* Makes a prototype the latest, with its bytes in `fields`. Returns 0 if it is not one. */
VM_FUNCTION int vm_identify(struct vm_walk *walk, __u64 prototype)
{
    if (!walk)
        return 0;
    if (prototype == walk->prototype)
        return prototype != 0;
    const struct vm_layout *layout = &walk->info.layout;
    walk->prototype = 0;
    if (vm_read(walk, walk->fields, layout->prototype.size, prototype) ||
        walk->fields[layout->tag] != layout->prototype.tag)
        return 0;
    walk->prototype = prototype;
    walk->code =
        VM_IS_JIT ? prototype + layout->prototype.size : vm_word(walk->fields, layout->prototype.code.items);
    walk->code_size = 4ULL * vm_int(walk->fields, layout->prototype.code.count);
    __u64 source = vm_reference(layout, walk->fields, layout->prototype.source);
    if (source != walk->source) {
        walk->hash = 0;
        if (source && !vm_read(walk, walk->object, layout->string.text, source))
            vm_hash_text(walk, vm_text_of(walk, source), vm_string_length(layout, walk->object));
        walk->source = source;
        walk->is_file = (char)walk->text[0] == '@';
        walk->source_hash = walk->hash;
    }
    __u64 hash = walk->source_hash, fixed = layout->prototype.fixed_words;
    for (unsigned i = VM_FIRST_FIXED_WORD; i <= VM_LAST_FIXED_WORD; i++) {
        __u64 mask = -(fixed >> i & 1);
        VM_OPAQUE(mask); /* a branch would double the verifier's work at each turn */
        hash = vm_mix(hash, vm_word(walk->fields, (__u8)(8 * i)) & mask);
    }
    walk->identity = (struct vm_identity){(__u32)hash, 0};
    if (walk->is_thorough) {
        vm_identify_names(walk);
        return 1;
    }
    /* Names take most of a walk's reads, so those of a file's function that keeps them are looked at seldom.
     */
    struct vm_known *known = vm_recall(walk, hash ^ prototype);
    if (!walk->names_left || (walk->is_file && ++known->streak > VM_SETTLED && known->streak % VM_SETTLED))
        return 1;
    walk->names_left--;
    vm_identify_names(walk);
    if (known->names != (__u16)(walk->identity.names >> 16)) {
        known->names = (__u16)(walk->identity.names >> 16);
        known->streak = 0;
        walk->has_news = 1;
    }
    return 1;
}

/* Starts the entry of a closure. Returns 0 if it is not one. */
VM_FUNCTION int vm_read_closure(struct vm_walk *walk, __u64 closure)
{
    if (!walk)
        return 0;
    const struct vm_layout *layout = &walk->info.layout;
    if (closure == walk->entry.value && walk->prototype &&
        walk->entry.body == walk->prototype) { /* recursion */
        walk->entry.pc = VM_NO_PC;
        return 1;
    }
    if (vm_read(walk, walk->object, (__u8)(layout->closure.c_function + 8), closure) ||
        (walk->object[layout->tag] & PUC_TYPE_BITS) != (VM_IS_JIT ? JIT_FUNCTION : PUC_FUNCTION))
        return 0;
    walk->entry = (struct vm_entry){.value = closure, .pc = VM_NO_PC, .kind = VM_C};
    if (walk->object[layout->closure.kind] & layout->closure.is_c) {
        walk->entry.body = vm_word(walk->object, layout->closure.c_function);
        return 1;
    }
    /* LuaJIT points at the bytecode, which follows the prototype. */
    walk->entry.body = vm_reference(layout, walk->object, layout->closure.prototype) -
                       (VM_IS_JIT ? layout->prototype.size : 0);
    walk->entry.kind = VM_LUA;
    if (!vm_identify(walk, walk->entry.body))
        return 0;
    walk->entry.identity = walk->identity;
    return 1;
}

/* Takes the address of the next instruction for the entry, if it lies in the latest prototype. */
VM_INLINE int vm_take_pc(struct vm_walk *walk, __u64 next)
{
    __u64 offset = next - walk->code;
    if (offset > walk->code_size || offset & 3)
        return 0;
    walk->entry.pc = offset ? (__u32)(offset / 4 - 1) : 0;
    return 1;
}

/* Records the entry. The last place is kept for saying that there was no more room. */
VM_FUNCTION int vm_emit(struct vm_walk *walk)
{
    if (!walk)
        return 0;
    __u64 count = walk->count;
    VM_OPAQUE(count);
    if (count >= VM_MAX_ENTRIES)
        return 0;
    if (count == VM_MAX_ENTRIES - 1)
        walk->entry = (struct vm_entry){.kind = VM_FULL};
    walk->entries[count] = walk->entry;
    walk->count++;
    if (walk->entry.kind == VM_C)
        vm_recall(walk, walk->entry.body);
    return 0;
}

VM_INLINE int vm_is_main(const struct vm_walk *walk, __u64 state)
{
    return walk->global + walk->info.layout.state.main_within - state <=
           (VM_IS_JIT ? JIT_MAIN_DISTANCE : PUC_MAIN_DISTANCE);
}

VM_INLINE void vm_emit_coroutine(struct vm_walk *walk, __u64 place)
{
    walk->places = vm_mix(walk->places, place);
    walk->entry = (struct vm_entry){.value = walk->global,
                                    .body = place,
                                    .state = walk->info.layout.tells_coroutines ? walk->state : 0,
                                    .kind = VM_COROUTINE,
                                    .flags = vm_is_main(walk, walk->state) ? VM_MAIN : 0};
    vm_emit(walk);
}

VM_INLINE int vm_give_up(struct vm_walk *walk)
{
    walk->entry = (struct vm_entry){.kind = VM_BROKEN};
    walk->state = 0;
    return vm_emit(walk);
}
