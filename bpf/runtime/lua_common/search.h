/*
 * Finds the Lua states that a thread is running, and records their frames. Whoever calls the interpreter
 * needs the state afterwards, so it lies among the registers that the interpreter's native frame has saved.
 */
#pragma once

#include "bpf/runtime/lua_common/objects.h"

#define VM_FRAME_WINDOW (UW_CALL_PUSH ? 320 : 448)
#define VM_SAVED_REGISTERS 56
#define VM_CALLER_ROOM 48
#define VM_SUBROUTINE_ROOM 24
#define VM_BLIND_WINDOW (24 << 10)
#define VM_LARGE_FRAMES (40 << 10) /* PCRE's compiled patterns take 32 KiB of the stack */
#define VM_SHORTCUT_AFTER 1024
#define VM_UNKNOWN_STACK (1 << 20)
#define VM_MAX_STEPS (VM_IS_JIT ? 12288 : 8192)
#define VM_NAMED_PROTOTYPES 6

/* Each Lua's walk defines these. The first starts on the state in `object`, if this thread is running it. */
VM_FUNCTION int vm_open(struct vm_walk *walk, __u64 state, __u64 place);
VM_INLINE void vm_next_frame(struct vm_walk *walk);

/* `info` has been set. `stack_top` is 0 if it is not known. */
VM_INLINE void vm_begin(struct vm_walk *walk, const __u64 *regs, __u64 stack_top)
{
    __builtin_memcpy(walk->regs, regs, sizeof walk->regs);
    __builtin_memset(walk->tried, 0, sizeof walk->tried);
    __u64 size = stack_top - regs[UW_SP];
    walk->stack_size = size > MAX_FRAME_SIZE ? VM_UNKNOWN_STACK : size;
    walk->window_count = walk->next_window = walk->state_count = walk->has_news = 0;
    walk->blind_window = VM_MAX_WINDOWS;
    walk->window = (struct vm_window){regs[UW_SP] & ~7ULL, 0}; /* the search only goes up from here */
    walk->enough = walk->shortcut = ~0ULL;
    walk->chunk_address = walk->places = walk->state = walk->prototype = walk->source = walk->source_hash = 0;
    walk->is_thorough = 0;
    walk->names_left = VM_NAMED_PROTOTYPES;
    walk->entries[0] = (struct vm_entry){.kind = VM_HEADER};
    walk->count = 1;
}

VM_INLINE int vm_is_interpreting(const struct vm_walk *walk)
{
    return walk->regs[UW_PC] - walk->info.interpreter < walk->info.interpreter_size;
}

VM_INLINE void vm_add_window(struct vm_walk *walk, __u64 at, __u64 end)
{
    __u64 count = walk->window_count;
    VM_OPAQUE(count);
    if (count < VM_MAX_WINDOWS) {
        walk->windows[count] = (struct vm_window){at & ~7ULL, end};
        walk->window_count++;
    }
}

/* Adds a native frame of the interpreter, leaf first. The last window is kept for a blind search. */
VM_INLINE void vm_add_frame(struct vm_walk *walk, __u64 sp, __u64 caller_sp)
{
    if (walk->window_count >= VM_MAX_WINDOWS - 1)
        walk->entries[0].flags |= VM_CROWDED;
    else if (VM_IS_JIT)
        vm_add_window(walk, sp + walk->info.layout.jit.saved_state,
                      sp + walk->info.layout.jit.saved_state + VM_SUBROUTINE_ROOM);
    else if (UW_CALL_PUSH && caller_sp > sp) /* registers are saved first; after a tail call, by the caller */
        vm_add_window(walk, caller_sp - VM_SAVED_REGISTERS, caller_sp + VM_CALLER_ROOM);
    else
        vm_add_window(walk, sp, sp + VM_FRAME_WINDOW);
}

/* Adds the part of the stack that the native walk has not reached. */
VM_INLINE void vm_add_rest(struct vm_walk *walk, __u64 sp)
{
    walk->blind_window = walk->window_count;
    vm_add_window(walk, sp, sp + VM_BLIND_WINDOW + (VM_IS_JIT ? VM_LARGE_FRAMES : 0));
    walk->shortcut = (sp & ~7ULL) + VM_SHORTCUT_AFTER;
}

/* Passes over large frames, if the LuaJIT of the last walk says that it is running beyond them. */
VM_INLINE void vm_take_shortcut(struct vm_walk *walk)
{
    const struct vm_layout *layout = &walk->info.layout;
    __u64 state = 0, c_frame = 0;
    vm_read(walk, &state, 8, walk->global + layout->jit.running);
    vm_read(walk, &c_frame, 8, (state & ~layout->high_bits) + layout->state.anchor);
    c_frame &= ~7ULL;
    walk->shortcut = ~0ULL;
    if (c_frame > walk->window.at && c_frame < walk->window.end)
        walk->window.at = c_frame;
}

VM_FUNCTION int vm_try_state(struct vm_walk *walk, __u64 state, __u64 place)
{
    if (!walk)
        return 0;
    const struct vm_layout *layout = &walk->info.layout;
    __u64 slot = state >> 4;
    VM_OPAQUE(slot);
    __u64 *tried = &walk->tried[slot & (VM_TRIED - 1)];
    if (*tried == state)
        return 0;
    *tried = state;
    if (vm_read(walk, walk->object, layout->state.size, state) ||
        walk->object[layout->tag] != layout->state.tag)
        return 0;
    if (VM_IS_JIT) /* it counts in one place only, which may be yet to come */
        *tried = 0;
    for (__u32 i = 0; i < VM_MAX_STATES; i++) {
        if (i >= *(volatile __u32 *)&walk->state_count)
            break;
        if (walk->states[i] == state)
            return 0;
    }
    walk->is_top = 1;
    if (vm_open(walk, state, place)) {
        __u64 count = walk->state_count++;
        VM_OPAQUE(count);
        walk->states[count & (VM_MAX_STATES - 1)] = state;
    }
    return 0;
}

/* Looks at one word of the stack. Returns 1 when there are no more. */
VM_FUNCTION int vm_search(struct vm_walk *walk)
{
    if (!walk)
        return 1;
    __u64 place = walk->window.at, sp = walk->regs[UW_SP];
    if (place >= walk->window.end) {
        __u64 next = walk->next_window++;
        VM_OPAQUE(next);
        if (next >= VM_MAX_WINDOWS || next >= walk->window_count) {
            if (walk->state_count && next > walk->blind_window)
                walk->entries[0].flags |= VM_CROWDED;
            return 1;
        }
        walk->window = walk->windows[next];
        if (walk->window.at < place)
            walk->window.at = place;
        walk->promising = walk->window.at + VM_FRAME_WINDOW;
        return 0;
    }
    if (place > walk->enough || place - sp > walk->stack_size)
        return 1;
    if (walk->state_count >= VM_MAX_STATES) {
        walk->entries[0].flags |= VM_CROWDED;
        walk->entries[0].body = place;
        return 1;
    }
    walk->window.at += 8;
    if (VM_IS_JIT && place >= walk->shortcut && !walk->state_count)
        vm_take_shortcut(walk);
    if ((place & ~(VM_CHUNK - 1)) != walk->chunk_address) {
        walk->chunk_address = place & ~(VM_CHUNK - 1);
        if (vm_read_stack(walk, walk->chunk, VM_CHUNK, walk->chunk_address)) {
            /* A large frame has pages that were never touched. */
            if (walk->window.at <= (place | (BLOCK_BYTES - 1)))
                walk->window.at = (place | (BLOCK_BYTES - 1)) + 1;
            return !VM_IS_JIT || walk->state_count;
        }
    }
    __u64 index = place / 8;
    VM_OPAQUE(index);
    __u64 word = walk->chunk[index & (VM_CHUNK / 8 - 1)];
    /* On x86-64 a return address marks the start of its frame. Not so a LuaJIT trace's, whose size varies. */
    if (word - walk->info.interpreter < walk->info.interpreter_size)
        walk->promising = place + VM_FRAME_WINDOW;
    if (UW_CALL_PUSH && walk->next_window > walk->blind_window && place > walk->promising &&
        (walk->state_count || !VM_IS_JIT))
        return 0;
    word &= ~walk->info.layout.high_bits;
    /* A read that faults is slow, so what cannot be an object on the heap is not tried. */
    if (!(word & 7) && word >> 20 && !(word >> 48) && word - sp > walk->stack_size)
        vm_try_state(walk, word, place);
    return 0;
}

/* Returns 1 when the walk is over. */
VM_INLINE int vm_step(struct vm_walk *walk)
{
    if (!walk->state)
        return vm_search(walk);
    vm_next_frame(walk);
    return walk->count >= VM_MAX_ENTRIES;
}
