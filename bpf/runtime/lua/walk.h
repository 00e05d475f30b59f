/* The frames of PUC-Rio Lua: a list of calls for each coroutine. */
#pragma once

#include "bpf/runtime/lua_common/search.h"

/*
 * Starts on the state in `object`, if this thread is running it. Then its latest setjmp lies in this thread's
 * stack, and tells how far out it is. A suspended coroutine has none.
 */
VM_FUNCTION int vm_open(struct vm_walk *walk, __u64 state, __u64 place)
{
    if (!walk)
        return 0;
    const struct vm_layout *layout = &walk->info.layout;
    __u64 anchor = vm_word(walk->object, layout->state.anchor);
    walk->global = vm_word(walk->object, layout->state.global);
    walk->call = vm_word(walk->object, layout->state.call);
    walk->pc = layout->state.pc ? vm_word(walk->object, layout->state.pc) : 0;
    walk->base = layout->state.base ? vm_word(walk->object, layout->state.base) : ~0ULL;
    walk->stack = vm_word(walk->object, layout->state.stack);
    walk->top_slot = walk->slots_size = walk->is_second = 0;
    walk->is_hooked = layout->state.allows_hook && !walk->object[layout->state.allows_hook];
    if (layout->call.previous) {
        walk->first_call = state + layout->state.first_call;
        if (vm_word(walk->object, layout->state.first_call) != walk->stack)
            return 0;
    } else {
        walk->first_call = vm_word(walk->object, layout->state.first_call);
        if (walk->call - walk->first_call > 1 << 24)
            return 0;
    }
    int is_main = vm_is_main(walk, state);
    if (anchor) {
        if (anchor - walk->regs[UW_SP] > walk->stack_size)
            return 0;
        if (is_main && walk->next_window > walk->blind_window)
            walk->enough = anchor;
    } else {
        /* A host may call Lua with no protection. */
        if (walk->object[layout->state.status] || walk->call == walk->first_call ||
            walk->next_window > walk->blind_window)
            return 0;
        anchor = is_main ? ~0ULL : place;
    }
    walk->state = state;
    vm_emit_coroutine(walk, anchor);
    return 1;
}

/* The interpreter keeps its pc in a register that calls preserve, and saves it only now and then. */
VM_FUNCTION int vm_puc_running_pc(struct vm_walk *walk)
{
    if (!walk)
        return 0;
    /* Lua 5.1 has saved it for a hook, and keeps the one of the time before in a register. */
    if (walk->is_hooked && !vm_is_interpreting(walk) && vm_take_pc(walk, walk->pc))
        return 1;
    for (int i = UW_LAST_PRESERVED; i >= UW_FIRST_PRESERVED; i--) {
        if (!vm_saves_pc(&walk->info.layout) && vm_take_pc(walk, walk->regs[i]))
            return 1;
    }
    return vm_take_pc(walk, walk->pc);
}

/* Reads a slot of the Lua stack with those below it, where its callers' functions are. */
VM_FUNCTION int vm_puc_load_slots(struct vm_walk *walk, __u64 slot)
{
    if (!walk)
        return 0;
    __u64 end = slot + PUC_VALUE_SIZE, size = end - walk->stack;
    VM_OPAQUE(size);
    if (size > VM_SLOT_BYTES)
        size = VM_SLOT_BYTES;
    walk->slots_address = end - size;
    walk->slots_size = vm_read(walk, walk->slots, size, end - size) ? 0 : size;
    return walk->slots_size >= PUC_VALUE_SIZE;
}

VM_INLINE int vm_puc_read_function(struct vm_walk *walk, __u64 slot)
{
    int is_loaded =
        slot >= walk->slots_address && slot + PUC_VALUE_SIZE - walk->slots_address <= walk->slots_size;
    if (slot & 7 || (!is_loaded && !vm_puc_load_slots(walk, slot)))
        return 0;
    __u64 index = (slot - walk->slots_address) / 8;
    VM_OPAQUE(index);
    const __u64 *value = &walk->slots[index & (VM_SLOT_BYTES / 8 - 1)];
    if ((value[PUC_VALUE_TAG / 8] & PUC_TYPE_BITS) != PUC_FUNCTION)
        return 0;
    if ((__u8)value[PUC_VALUE_TAG / 8] != PUC_LIGHT_C_FUNCTION)
        return vm_read_closure(walk, value[0]);
    walk->entry = (struct vm_entry){.value = value[0], .body = value[0], .pc = VM_NO_PC, .kind = VM_C};
    return 1;
}

/* 1 if any of the bits is set, without a branch. */
VM_INLINE __u32 vm_any(__u64 bits)
{
    bits += 0xffffffff;
    VM_OPAQUE(bits);
    return (__u32)(bits >> 32);
}

VM_FUNCTION int vm_puc_step(struct vm_walk *walk)
{
    if (!walk)
        return 0;
    const __typeof__(walk->info.layout.call) *at = &walk->info.layout.call;
    if (walk->call == walk->first_call) {
        walk->state = 0;
        return 0;
    }
    if (vm_read(walk, walk->object, at->size, walk->call))
        return vm_give_up(walk);
    __u64 pc = vm_word(walk->object, at->pc);
    __u32 flags = vm_int(walk->object, at->flags), is_top = walk->is_top, is_second = walk->is_second;
    walk->call = at->previous ? vm_word(walk->object, at->previous) : walk->call - at->size;
    walk->is_top = 0;
    walk->is_second = is_top;
    /* Lua 5.1 moves its base up once the new call has its function. */
    if (is_top && walk->base < vm_word(walk->object, at->base))
        return 0;
    /* A function lies above its caller. A top call that does not is what an earlier one has left. */
    __u64 slot = vm_word(walk->object, at->function);
    walk->count -= walk->top_slot - 1 < slot;
    __u32 was_emitted = walk->top_slot > slot;
    walk->top_slot = 0;
    int is_sound = vm_puc_read_function(walk, slot);
    if (is_sound && walk->entry.kind == VM_LUA)
        is_sound = !(flags & at->is_c) && ((is_top && vm_puc_running_pc(walk)) || vm_take_pc(walk, pc));
    else if (at->is_c && !(flags & at->is_c))
        is_sound = 0;
    /* Lua 5.1 makes a tail call as any other, and then moves the callee into its caller's place. */
    if (!is_sound && is_second && walk->entry.kind == VM_LUA && walk->info.layout.version == VM_LUA51 &&
        vm_is_interpreting(walk)) {
        walk->count -= was_emitted;
        walk->entry.flags = VM_TAIL;
        return vm_emit(walk);
    }
    /* The top call may be half made, or have its results in place of its function already. */
    if (!is_sound)
        return is_top ? 0 : vm_give_up(walk);
    walk->top_slot = is_top ? slot : 0;
    walk->entry.flags =
        (__u16)(vm_any(flags & at->is_fresh) * VM_FRESH | vm_any(flags & at->is_tail) * VM_TAIL |
                vm_any(flags & at->is_hooked) * VM_HOOKED |
                vm_any(flags & at->is_finalizing) * VM_FINALIZING);
    return vm_emit(walk);
}

VM_INLINE void vm_next_frame(struct vm_walk *walk)
{
    vm_puc_step(walk);
}
