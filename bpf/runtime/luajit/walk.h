/* The frames of LuaJIT 2.1 with 64-bit references: each lies in the Lua stack, below its function's slots. */
#pragma once

#include "bpf/runtime/lua_common/search.h"

/* Where the interpreter keeps its base while it calls a helper. Only its assembly says so: on x86-64 in rbp.
 */
#define JIT_KEPT_BASE (UW_CALL_PUSH ? UW_FP : JIT_BASE)
#define JIT_C_FRAME(pointer) ((pointer) & ~(__u64)JIT_C_FRAME_FLAGS)

VM_INLINE int vm_jit_is_slot(const struct vm_walk *walk, __u64 address)
{
    return !(address & 7) && address >= walk->first_call && address <= walk->stack_end;
}

/* Takes a base for the running frame, if the pc belongs to its function or is about to return from it. */
VM_FUNCTION int vm_jit_try_base(struct vm_walk *walk, __u64 base, __u64 pc)
{
    __u64 frame[2];
    if (!walk || !vm_jit_is_slot(walk, base) || vm_read(walk, frame, sizeof frame, base - 16))
        return 0;
    if (frame[1] != pc && !(vm_read_closure(walk, frame[0] & JIT_POINTER_MASK) &&
                            walk->entry.kind == VM_LUA && vm_take_pc(walk, pc)))
        return 0;
    walk->call = base;
    walk->pc = pc;
    /* On the way out, a result takes the function's place. */
    walk->skips_top = frame[1] == pc && vm_is_interpreting(walk);
    return 1;
}

/* The state's own base is only up to date while C code has been told of it. Returns 0 if none is sure. */
VM_INLINE int vm_jit_find_base(struct vm_walk *walk)
{
    __s32 activity;
    __u64 trace_base, saved_pc;
    if (vm_read(walk, &activity, sizeof activity, walk->global + JIT_ACTIVITY) ||
        vm_read(walk, &trace_base, 8, walk->global + JIT_TRACE_BASE) ||
        vm_read_stack(walk, &saved_pc, 8, walk->c_frame + JIT_SAVED_PC))
        return 0;
    if (activity == JIT_COLLECTING)
        walk->entries[0].flags |= VM_COLLECTING;
    if (trace_base)
        walk->entries[0].flags |= VM_IN_TRACE;
    int is_interpreting = vm_is_interpreting(walk);
    __u64 pc = walk->regs[JIT_PC], base = walk->regs[JIT_BASE];
    if (is_interpreting && vm_jit_try_base(walk, base, pc))
        return 1;
    if (trace_base) {
        walk->call = trace_base;
        return trace_base >= walk->first_call && trace_base <= walk->stack_end;
    }
    /* The interpreter is between two frames, and the state's base may be that of a call long gone. */
    if (is_interpreting &&
        (activity != JIT_INTERPRETING || (base != walk->call && vm_jit_is_slot(walk, base))))
        return 0;
    if (activity != JIT_INTERPRETING) {
        walk->pc = saved_pc;
        return activity < 0;
    }
    return vm_jit_try_base(walk, walk->regs[JIT_KEPT_BASE], pc) || vm_jit_try_base(walk, walk->call, pc) ||
           (!is_interpreting && vm_jit_try_base(walk, walk->call, saved_pc));
}

/* Starts on the state in `object`, if it was found in the very C frame that it points to. */
VM_FUNCTION int vm_open(struct vm_walk *walk, __u64 state, __u64 place)
{
    if (!walk)
        return 0;
    const struct vm_layout *layout = &walk->info.layout;
    walk->c_frame = JIT_C_FRAME(vm_word(walk->object, layout->state.anchor));
    if (walk->c_frame != place - JIT_SAVED_STATE)
        return 0;
    walk->state = state;
    walk->global = vm_word(walk->object, layout->state.global);
    walk->call = vm_word(walk->object, layout->state.call);
    walk->first_call = vm_word(walk->object, layout->state.stack) + 16;
    walk->pc = walk->skips_top = 0;
    walk->opens_c_frame = 1;
    walk->stack_end = vm_word(walk->object, layout->state.first_call);
    walk->needs_base = !walk->state_count;
    return 1;
}

VM_FUNCTION int vm_jit_leave_c_frame(struct vm_walk *walk)
{
    if (!walk)
        return 0;
    __u64 previous = 0;
    vm_read_stack(walk, &previous, 8, walk->c_frame + JIT_PREVIOUS);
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
    if (!walk->is_top)
        walk->pc = vm_word(walk->object, JIT_SAVED_PC);
    /* The parser and the compiler run in C frames that have no Lua frames. */
    return (__s32)vm_int(walk->object, JIT_RESULTS) < 0 ? vm_jit_leave_c_frame(walk) : 0;
}

VM_FUNCTION int vm_jit_step(struct vm_walk *walk)
{
    struct {
        __u64 continuation, pc, function, link;
    } frame;
    if (!walk)
        return 0;
    if (walk->opens_c_frame)
        return vm_jit_open_c_frame(walk);
    if (walk->call <= walk->first_call)
        return vm_jit_leave_c_frame(walk);
    if (vm_read(walk, &frame, sizeof frame, walk->call - sizeof frame))
        return vm_give_up(walk);
    __u64 function = frame.function & JIT_POINTER_MASK, size = frame.link & ~(__u64)JIT_LINK_KIND;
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
        size = 16 + 8 * (call >> JIT_A_SHIFT & JIT_A_BITS);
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
    if (!walk->needs_base) {
        vm_jit_step(walk);
        return;
    }
    walk->needs_base = 0;
    if (!vm_jit_find_base(walk)) {
        vm_emit_coroutine(walk, walk->c_frame);
        vm_give_up(walk);
    }
}
