/* A frame of LuaJIT 2.1: it lies in the Lua stack, below its function's slots. */
#pragma once

#include "bpf/runtime/lua_common/search.h"

#define JIT_C_FRAME(pointer) ((pointer) & ~(__u64)JIT_C_FRAME_FLAGS)
#define JIT_LARGEST_SUBROUTINE 192
#define JIT_FRAME_RECORD (JIT_C_FRAME_SIZE - 16) /* on arm64 it ends a C frame */

VM_INLINE int vm_jit_is_slot(const struct vm_walk *walk, __u64 address)
{
    return !(address & 7) && address >= walk->first_call && address <= walk->stack_end;
}

/* Fills `frame`. Returns 0 if it cannot be read. */
VM_FUNCTION int vm_jit_read_frame(struct vm_walk *walk, __u64 base)
{
    if (!walk || vm_read(walk, &walk->frame, sizeof walk->frame, base - sizeof walk->frame))
        return 0;
    __u64 lower = walk->frame.function, upper = walk->frame.link;
    if (walk->info.layout.high_bits) /* each is half a word */
        walk->frame = (struct vm_frame){(__u32)lower, lower >> 32, (__u32)upper, upper >> 32};
    walk->frame.function &= JIT_POINTER_MASK;
    return 1;
}

/* How far a callee's base is above its caller's, by the instruction that called it. */
VM_INLINE __u64 vm_jit_call_distance(const struct vm_walk *walk, __u32 call)
{
    return walk->info.layout.jit.frame_size + 8 * (call >> JIT_A_SHIFT & JIT_A_BITS);
}

/* Whether a stack pointer is that of the C frame which its state is running in. */
VM_INLINE int vm_jit_is_c_frame(struct vm_walk *walk, __u64 sp)
{
    const struct vm_layout *layout = &walk->info.layout;
    __u64 state = 0, c_frame = 0;
    vm_read_stack(walk, &state, 8, sp + layout->jit.saved_state);
    vm_read(walk, &c_frame, 8, (state & ~layout->high_bits) + layout->state.anchor);
    return JIT_C_FRAME(c_frame) == sp;
}

/*
 * The interpreter's code has small subroutines with no frames, which it calls, and so do traces and C.
 * Returns where the running one was called from; 0 if none is running.
 */
VM_INLINE __u64 vm_jit_subroutine_caller(struct vm_walk *walk)
{
    __u64 address = walk->regs[UW_AUX];
    __u8 call[8] = {0};
    if (!vm_is_interpreting(walk) || (UW_CALL_PUSH && vm_read_stack(walk, &address, 8, walk->regs[UW_SP])) ||
        !(address >> 16) || address >> 48 || vm_read(walk, call, sizeof call, address - sizeof call))
        return 0;
    __u32 operand = vm_int(call, 4);
    __u64 target = UW_CALL_PUSH ? address + (__u64)(__s64)(__s32)operand
                                : address - 4 + (__u64)((__s64)(__s32)(operand << 6) >> 4);
    int is_call = UW_CALL_PUSH ? call[3] == 0xe8 : operand >> 26 == 0x25;
    return is_call && walk->regs[UW_PC] - target < JIT_LARGEST_SUBROUTINE &&
                   target - walk->info.interpreter < walk->info.interpreter_size &&
                   address - target > JIT_LARGEST_SUBROUTINE
               ? address
               : 0;
}
