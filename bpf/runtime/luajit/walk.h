/* The frames of LuaJIT 2.1. */
#pragma once

#include "bpf/runtime/luajit/base.h"

/* Starts on the state in `object`, if it was found in the very C frame that it points to. */
VM_FUNCTION int vm_open(struct vm_walk *walk, __u64 state, __u64 place)
{
    if (!walk)
        return 0;
    const struct vm_layout *layout = &walk->info.layout;
    walk->c_frame = JIT_C_FRAME(vm_word(walk->object, layout->state.anchor));
    if (walk->c_frame != place - layout->jit.saved_state)
        return 0;
    walk->state = state;
    walk->global = vm_reference(layout, walk->object, layout->state.global);
    walk->call = vm_word(walk->object, layout->state.call);
    walk->first_call = vm_reference(layout, walk->object, layout->state.stack) + layout->jit.frame_size;
    walk->pc = walk->skips_top = walk->is_empty = 0;
    walk->opens_c_frame = 1;
    walk->stack_end = vm_reference(layout, walk->object, layout->state.first_call);
    walk->needs_base = walk->state_count ? 0 : JIT_BEGIN;
    return 1;
}

VM_FUNCTION int vm_jit_leave_c_frame(struct vm_walk *walk)
{
    if (!walk)
        return 0;
    __u64 previous = 0;
    vm_read_stack(walk, &previous, 8, walk->c_frame + walk->info.layout.jit.previous);
    if (previous <= walk->c_frame)
        walk->state = 0;
    walk->c_frame = JIT_C_FRAME(previous);
    walk->opens_c_frame = 1;
    return 0;
}

VM_FUNCTION int vm_jit_open_c_frame(struct vm_walk *walk)
{
    if (!walk)
        return 0;
    vm_emit_coroutine(walk, walk->c_frame);
    walk->opens_c_frame = 0;
    if (vm_read_stack(walk, walk->object, JIT_C_FRAME_FIELDS, walk->c_frame))
        return vm_give_up(walk);
    /* An outer state may have been running Lua too, where finalizers have a state of their own. */
    if (!walk->is_top || walk->state_count > 1)
        walk->pc = vm_reference(&walk->info.layout, walk->object, walk->info.layout.jit.saved_pc);
    /* The parser and the compiler run in C frames that have no Lua frames. */
    __u32 is_empty = walk->is_empty;
    walk->is_empty = 0;
    walk->is_top &= !is_empty;
    return is_empty || (__s32)vm_int(walk->object, walk->info.layout.jit.results) < 0
               ? vm_jit_leave_c_frame(walk)
               : 0;
}

VM_FUNCTION int vm_jit_step(struct vm_walk *walk)
{
    if (!walk)
        return 0;
    if (walk->opens_c_frame)
        return vm_jit_open_c_frame(walk);
    if (walk->call <= walk->first_call)
        return vm_jit_leave_c_frame(walk);
    if (!vm_jit_read_frame(walk, walk->call))
        return vm_give_up(walk);
    struct vm_frame frame = walk->frame;
    __u64 function = frame.function, size = frame.link & ~(__u64)JIT_LINK_KIND;
    /* A vararg function has two frames, and an error leaves one that holds the state. */
    if ((frame.link & JIT_LINK_KIND) != JIT_LINK_VARARG) {
        if (!walk->skips_top && function != walk->state && vm_read_closure(walk, function)) {
            if (walk->entry.kind == VM_LUA)
                vm_take_pc(walk, walk->pc);
            vm_emit(walk);
        } else if (function != walk->state && !walk->is_top) {
            return vm_give_up(walk);
        }
        walk->is_top = walk->skips_top = 0;
        walk->pc = (frame.link & JIT_LINK_KIND) == JIT_LINK_CONTINUATION ? frame.pc : 0;
    }
    if (!(frame.link & JIT_LINK_BASIC_KIND)) { /* a Lua caller's link is its pc */
        __u32 call;
        if (vm_read(walk, &call, sizeof call, frame.link - 4))
            return vm_give_up(walk);
        size = vm_jit_call_distance(walk, call);
        walk->pc = frame.link;
    }
    if (!size || size > walk->call - walk->first_call)
        return vm_give_up(walk);
    walk->call -= size;
    if ((frame.link & JIT_LINK_BASIC_KIND) == JIT_LINK_C ||
        ((frame.link & JIT_LINK_KIND) == JIT_LINK_CONTINUATION && frame.continuation == JIT_FFI_CALLBACK))
        vm_jit_leave_c_frame(walk);
    return 0;
}

VM_INLINE void vm_next_frame(struct vm_walk *walk)
{
    if (walk->needs_base)
        vm_jit_seek_base(walk);
    else
        vm_jit_step(walk);
}
