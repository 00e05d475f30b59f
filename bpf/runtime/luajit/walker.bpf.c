/* The walker of LuaJIT. */
#define VM_IS_JIT 1
#include "bpf/runtime/lua_common/program.h"

#include "bpf/runtime/luajit/walk.h"

#define LARGEST_TRACE_FRAME 1536

/* The interpreter's one rule is wrong in its subroutines, and on leaving a trace: no C frame is where it
 * says. */
GLOBAL int check_innermost_frame(struct scratch *work, __u32 vm, struct vm_walk *walk)
{
    if (!work || !walk)
        return 0;
    __u64 index = work->vms.innermost[vm % MAX_VMS] - 1;
    OPAQUE(index);
    if (index >= MAX_INTERPRETER_FRAMES || index >= work->vms.frame_count ||
        vm_jit_is_c_frame(walk, work->vms.frames[index].sp))
        return 0;
    rewind_walk(work, index);
    return 1;
}

/* Further out only its results show that, when the VM has gone on from leaving a trace to another C frame. */
GLOBAL int check_outermost_frame(struct scratch *work, __u32 vm)
{
    if (!work || (work->record.status != STATUS_BAD_FRAME && work->record.status != STATUS_ZERO_RETURN &&
                  work->record.status != STATUS_NO_MAPPING))
        return 0;
    __u64 index = work->vms.frame_count - 1;
    OPAQUE(index);
    if (index < MAX_INTERPRETER_FRAMES && work->vms.frames[index].vm == vm &&
        work->vms.frames[index].depth + 1 == work->record.user_count)
        rewind_walk(work, index);
    return 0;
}

static long try_c_frame(__u32 index __attribute__((unused)), struct vm_walk **context)
{
    struct vm_walk *walk = *context;
    if (vm_jit_is_c_frame(walk, walk->c_frame))
        return 1;
    walk->c_frame += 16;
    return 0;
}

/* These two do what `mend` would in user space, which spares the sample a copy of its stack. */
GLOBAL int leave_subroutine(struct scratch *work, struct vm_walk *walk)
{
    __u64 caller = work && walk && !work->record.user_count ? vm_jit_subroutine_caller(walk) : 0;
    if (caller)
        walk_on_from(work, caller, work->state.regs[UW_SP] + UW_CALL_PUSH,
                     UW_BIT(UW_FP) | (UW_CALL_PUSH ? UW_BIT(UW_AUX) : 0));
    return caller != 0;
}

/* A trace runs on top of the nearest C frame. */
GLOBAL int leave_trace(struct scratch *work, struct vm_walk *walk)
{
    if (!work || !walk)
        return 0;
    const struct vm_layout *layout = &walk->info.layout;
    struct vm_walk *context = walk;
    __u64 sp = work->state.regs[UW_SP], state = 0, global = 0, trace_base = 0;
    walk->c_frame = (sp + 15) & ~15ULL;
    bpf_loop(LARGEST_TRACE_FRAME / 16, try_c_frame, &context, 0);
    vm_read(walk, &state, 8, walk->c_frame + layout->jit.saved_state);
    vm_read(walk, &global, 8, (state & ~layout->high_bits) + layout->state.global);
    vm_read(walk, &trace_base, 8, (global & ~layout->high_bits) + layout->jit.trace_base);
    if (walk->c_frame - sp >= LARGEST_TRACE_FRAME || !layout->jit.trace_base ||
        !(trace_base & ~layout->high_bits))
        return 0;
    work->record.user_count += push_word(work, unwind_address(&work->state));
    work->state.regs[UW_FP] = walk->c_frame + JIT_FRAME_RECORD;
    walk_on_from(work, walk->info.interpreter + 1, walk->c_frame, UW_CALL_PUSH ? 0 : UW_BIT(UW_FP));
    return 1;
}

static __always_inline void walk_vm(struct scratch *work, __u32 vm, const struct vm_settings *settings)
{
    struct vm_walk *walk = start_walk(work, vm, settings);
    /* Another VM may have had its turn already, and a trace may be another copy's. */
    int may_walk_on = work->info.vm_count == 1 && work->vms.times_walked_on < 2;
    if (check_innermost_frame(work, vm, walk)) {
        if (may_walk_on && leave_subroutine(work, walk))
            return;
    } else if (may_walk_on && work->vms.is_at_generated_code && !work->vms.frame_count &&
               leave_trace(work, walk)) {
        return;
    }
    check_outermost_frame(work, vm);
    if (walk && add_windows(work, vm, walk)) {
        search_and_walk(walk);
        end_walk(work, vm, walk);
    }
}
