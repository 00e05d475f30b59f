/*
 * Finds the base of the frame that LuaJIT is running. The interpreter keeps it in a register, and tells the
 * state only when C code needs it. So each place where it may be is tried, and the pc has to bear it out.
 */
#pragma once

#include "bpf/runtime/luajit/frame.h"

/* Where the interpreter keeps its base while it calls a helper. Only its assembly says so: on x86-64 in rbp.
 */
#define JIT_KEPT_BASE (UW_CALL_PUSH ? UW_FP : JIT_BASE)
/* Where a helper that saves both puts the pc, in words from the base. */
#define JIT_PC_FROM_BASE (UW_CALL_PUSH ? -1 : 2)

#define JIT_TRACE_ROOM                                                                                       \
    16 /* that the interpreter makes on the stack as it enters a trace, and takes back after */
#define JIT_LARGEST_LINK (1 << 19) /* that is a distance */

/* Takes a base, if the pc belongs to its function. A C function has an instruction that calls it. */
VM_FUNCTION int vm_jit_try_running(struct vm_walk *walk, __u64 base, __u64 pc)
{
    if (!walk || !vm_jit_is_slot(walk, base) || !vm_jit_read_frame(walk, base) ||
        !vm_read_closure(walk, walk->frame.function))
        return 0;
    const struct vm_layout *layout = &walk->info.layout;
    if (walk->entry.kind == VM_LUA ? !vm_take_pc(walk, pc)
                                   : pc - vm_reference(layout, walk->object, layout->jit.function_pc) > 4)
        return 0;
    walk->call = base;
    walk->pc = pc;
    return 1;
}

/* Takes a base, if the pc is what its frame returns to. On the way out a result takes the function's place.
 */
VM_FUNCTION int vm_jit_try_returning(struct vm_walk *walk, __u64 base, __u64 pc)
{
    if (!walk || !vm_jit_is_slot(walk, base) || !vm_jit_read_frame(walk, base) || walk->frame.link != pc)
        return 0;
    /* A C function that is calling Lua may have had the very link that it is now making. */
    if ((pc & JIT_LINK_BASIC_KIND) == JIT_LINK_C && vm_is_interpreting(walk) && base == walk->call &&
        vm_read_closure(walk, walk->frame.function) && walk->entry.kind == VM_C)
        return 0;
    walk->call = base;
    walk->pc = pc;
    walk->skips_top = (__u32)vm_is_interpreting(walk);
    return 1;
}

/* The base moves before a call's frame is made, and after results have overwritten it. */
VM_INLINE int vm_jit_try_caller(struct vm_walk *walk, __u64 base, __u64 pc)
{
    __u32 call;
    return !(pc & 3) && vm_jit_is_slot(walk, base) && !vm_read(walk, &call, sizeof call, pc - 4) &&
           (call & JIT_OPCODE_BITS) - JIT_FIRST_CALL <= JIT_LAST_CALL - JIT_FIRST_CALL &&
           vm_jit_try_running(walk, base - vm_jit_call_distance(walk, call), pc);
}

VM_INLINE int vm_jit_try_base(struct vm_walk *walk, __u64 base, __u64 pc)
{
    return vm_jit_try_returning(walk, base, pc) || vm_jit_try_running(walk, base, pc);
}

/*
 * Takes the base under a frame, if that frame's caller is to go on in a continuation. One of those is a small
 * number or a place in the interpreter: with 32-bit references, an offset into it.
 */
VM_FUNCTION int vm_jit_try_continuing(struct vm_walk *walk, __u64 frame, __u64 distance)
{
    if (!walk || !vm_jit_is_slot(walk, frame) || !vm_jit_read_frame(walk, frame))
        return 0;
    __u64 word = walk->frame.continuation, size = walk->info.interpreter_size;
    return (word < size || word - walk->info.interpreter < size) &&
           vm_jit_try_running(walk, frame - distance, walk->frame.pc);
}

/* Negative if that is a frame, but not the one. */
VM_INLINE int vm_jit_try_frame_at(struct vm_walk *walk, __u64 frame, __u64 link)
{
    if (!vm_jit_is_slot(walk, frame) || !vm_jit_read_frame(walk, frame))
        return 0;
    /* A frame's own link is as it was, or has its kind's lowest bit flipped, or has no kind. */
    __u64 own = walk->frame.link, kind = link & JIT_LINK_KIND;
    if (kind ? (own ^ link) <= 1 : own - link - 1 < JIT_LINK_KIND)
        return vm_jit_try_returning(walk, frame, own) != 0;
    return vm_jit_try_continuing(walk, frame, link - kind) ? 1 : -1;
}

/*
 * A caller that is not Lua leaves a distance in place of a pc. On the way back the interpreter changes that
 * link's kind, and then moves the base by it. Results may have overwritten the frame's own copy. Two frames
 * can have the same distance, so a link with no kind is first taken for that of a base that has moved.
 */
VM_INLINE int vm_jit_try_distance(struct vm_walk *walk, __u64 base, __u64 link)
{
    __u64 distance = link & ~(__u64)JIT_LINK_KIND;
    if (distance && link == distance && vm_jit_try_continuing(walk, base + distance, distance))
        return 1;
    int verdict = distance ? vm_jit_try_frame_at(walk, base, link) : 0;
    return (verdict < 0 ? vm_jit_try_frame_at(walk, base + distance, link) : verdict) > 0;
}

/* Just after C has called the interpreter, and before that returns, its C frame has no Lua frames. */
VM_INLINE int vm_jit_try_empty(struct vm_walk *walk, __u64 base, __u64 pc)
{
    int is_leaving = walk->entries[0].pc == VM_IN_C && vm_jit_is_slot(walk, pc);
    if (!is_leaving && (pc >= JIT_LARGEST_LINK || (pc & JIT_LINK_BASIC_KIND) != JIT_LINK_C ||
                        (pc > JIT_LINK_KIND && base != walk->call)))
        return 0;
    if (!is_leaving && pc > JIT_LINK_KIND && vm_jit_read_frame(walk, base) && walk->frame.link == pc)
        return 0;
    walk->call = is_leaving ? pc : walk->call;
    walk->is_empty = 1;
    return 1;
}

/* A helper may have saved the interpreter's registers, at the top of its own frame. */
VM_INLINE int vm_jit_try_saved(struct vm_walk *walk, __u64 index, __u64 pc)
{
    __u64 other = index + (__u64)JIT_PC_FROM_BASE;
    VM_OPAQUE(index);
    VM_OPAQUE(other);
    __u64 word = walk->chunk[index % (VM_CHUNK / 8)], beside = walk->chunk[other % (VM_CHUNK / 8)];
    if (vm_jit_is_slot(walk, word))
        return vm_jit_try_running(walk, word, beside) || vm_jit_try_running(walk, word, pc);
    return word >> 20 && vm_jit_try_running(walk, walk->regs[JIT_KEPT_BASE], word);
}

VM_INLINE __u32 vm_jit_activity(const struct vm_walk *walk, __s32 told)
{
    __s32 in_c = (__s32)walk->info.layout.jit.in_c;
    if (told >= in_c)
        return told >= 0 ? VM_COMPILED : told > in_c ? VM_INTERPRETING : VM_IN_C;
    return told == in_c - 1 ? VM_COLLECTING : VM_COMPILING;
}

/* The steps of the search, each a turn of the walk. The last tries a word of the stack, and is repeated. */
enum { JIT_BEGIN = 1, JIT_BY_REGISTERS, JIT_BY_LINK, JIT_BY_STATE, JIT_BY_STACK };
#define JIT_SAVED_WORDS (UW_CALL_PUSH ? 16 : VM_CHUNK / 8)

VM_INLINE int vm_jit_by_registers(struct vm_walk *walk)
{
    const struct vm_layout *layout = &walk->info.layout;
    struct vm_entry *header = &walk->entries[0];
    __s32 told = -1;
    __u64 trace_base = 0, pc = walk->regs[JIT_PC], base = walk->regs[JIT_BASE];
    vm_read(walk, &told, sizeof told, walk->global + layout->jit.activity);
    if (layout->jit.trace_base)
        vm_read(walk, &trace_base, 8, walk->global + layout->jit.trace_base);
    trace_base &= ~layout->high_bits;
    header->pc = told >= 0 && !trace_base ? VM_IN_C : vm_jit_activity(walk, told); /* a new VM has a zero */
    if (vm_is_interpreting(walk) && (vm_jit_try_caller(walk, base, pc) || vm_jit_try_base(walk, base, pc))) {
        header->pc = header->pc == VM_COMPILED ? VM_INTERPRETING : header->pc;
        return 1;
    }
    if (!vm_jit_is_slot(walk, trace_base))
        return 0;
    header->flags |= VM_IN_TRACE;
    header->value = told > 0 ? (__u64)told : 0;
    /* A new trace must be read while it is there. Those after a flush have the old numbers, in other memory.
     */
    vm_recall(walk, vm_mix(header->value, walk->regs[UW_PC] >> (header->value ? 16 : 8)));
    walk->call = trace_base;
    return 1;
}

/*
 * While a callback of the FFI has its values converted, the pc's register holds the FFI's state, whose
 * pointer follows the trace's base. Its C frame, which says that errors are not handled, may be there, and
 * its Lua frame.
 */
VM_FUNCTION int vm_jit_try_callback(struct vm_walk *walk)
{
    if (!walk)
        return 0;
    const struct vm_layout *layout = &walk->info.layout;
    __u64 types = 0, results = 0;
    vm_read(walk, &types, 8, walk->global + layout->jit.trace_base + layout->prototype.constants.stride);
    if (!layout->jit.trace_base || !walk->regs[JIT_PC] ||
        walk->regs[JIT_PC] != (types & ~layout->high_bits) || !vm_jit_read_frame(walk, walk->call))
        return 0;
    if ((walk->frame.link & JIT_LINK_KIND) == JIT_LINK_CONTINUATION &&
        walk->frame.continuation == JIT_FFI_CALLBACK)
        walk->call -= walk->frame.link & ~(__u64)JIT_LINK_KIND;
    vm_read_stack(walk, &results, 8, walk->c_frame + layout->jit.results);
    walk->is_empty = results == ~0ULL << 32;
    walk->entries[0].pc = walk->entries[0].pc == VM_COLLECTING ? VM_COLLECTING : VM_IN_C;
    walk->entries[0].flags |= VM_IN_CALLBACK;
    return 1;
}

VM_INLINE int vm_jit_by_link(struct vm_walk *walk)
{
    __u64 pc = walk->regs[JIT_PC], base = walk->regs[JIT_BASE];
    return vm_is_interpreting(walk) && ((pc < JIT_LARGEST_LINK && vm_jit_try_distance(walk, base, pc)) ||
                                        vm_jit_try_empty(walk, base, pc));
}

VM_INLINE int vm_jit_by_state(struct vm_walk *walk)
{
    const struct vm_layout *layout = &walk->info.layout;
    __u64 saved_pc = 0, pc = walk->regs[JIT_PC];
    vm_read_stack(walk, walk->object, JIT_C_FRAME_FIELDS, walk->c_frame);
    saved_pc = vm_reference(layout, walk->object, layout->jit.saved_pc);
    int is_interpreting = vm_is_interpreting(walk);
    int is_for_c = (__s32)vm_int(walk->object, layout->jit.results) < 0; /* the parser's or the compiler's */
    if (!is_interpreting && (walk->entries[0].pc > VM_COMPILED || is_for_c)) {
        walk->pc = saved_pc;
        return 1;
    }
    if (vm_jit_try_base(walk, walk->regs[JIT_KEPT_BASE], pc))
        return 1;
    /* What resumes a coroutine has saved its link, and uses the pc's register for other things. */
    __u64 base = walk->regs[JIT_BASE];
    base = vm_jit_is_slot(walk, base) && base - 8 != walk->call ? base : walk->call;
    if (is_interpreting && vm_jit_read_frame(walk, base) && walk->frame.link == saved_pc &&
        vm_read_closure(walk, walk->frame.function) && walk->entry.kind == VM_C) {
        walk->call = base;
        return 1;
    }
    /* With a base of its own the interpreter is between two frames, and the state's may be of a call long
     * gone. */
    if (is_interpreting && walk->regs[JIT_BASE] != walk->call && vm_jit_is_slot(walk, walk->regs[JIT_BASE]))
        return 0;
    return vm_jit_try_base(walk, walk->call, pc) ||
           ((!is_interpreting || walk->entries[0].pc == VM_COMPILING) &&
            vm_jit_try_base(walk, walk->call, saved_pc));
}

/* Takes one step. `needs_base` is 0 once the base has been found, or the walk has been given up. */
VM_FUNCTION int vm_jit_seek_base(struct vm_walk *walk)
{
    if (!walk)
        return 0;
    __u64 step = walk->needs_base++, tried = step - JIT_BY_STACK;
    int is_found = 0;
    if (step == JIT_BEGIN) {
        /* Off its C frame it is in a subroutine, or on its way in or out, where its registers are not its
         * own. */
        __u64 depth = walk->c_frame - walk->regs[UW_SP], caller = depth ? vm_jit_subroutine_caller(walk) : 0;
        if (caller || (depth && depth != JIT_TRACE_ROOM))
            walk->regs[UW_PC] = caller;
    } else if (step == JIT_BY_REGISTERS) {
        is_found = vm_jit_by_registers(walk);
    } else if (step == JIT_BY_LINK) {
        is_found = vm_jit_try_callback(walk) || vm_jit_by_link(walk);
    } else if (step == JIT_BY_STATE) {
        is_found = vm_jit_by_state(walk);
        walk->chunk_address = 0;
        if (!is_found)
            vm_read_stack(walk, walk->chunk, VM_CHUNK, walk->c_frame - VM_CHUNK);
    } else if (tried < JIT_SAVED_WORDS && walk->c_frame - 8 * tried > walk->regs[UW_SP]) {
        is_found = vm_jit_try_saved(walk, VM_CHUNK / 8 - 1 - tried, walk->regs[JIT_PC]);
    } else {
        vm_emit_coroutine(walk, walk->c_frame);
        vm_give_up(walk);
        is_found = 1;
    }
    if (is_found)
        walk->needs_base = 0;
    return 0;
}
