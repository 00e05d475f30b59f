/* The walker of LuaJIT. */
#define VM_IS_JIT 1
#include "bpf/runtime/lua_common/program.h"

#include "bpf/runtime/luajit/walk.h"

/* The interpreter's one rule is wrong in its subroutines, and on leaving a trace: no C frame is where it
 * says. */
__noinline int check_innermost_frame(struct scratch *work, __u32 vm, struct vm_walk *walk)
{
    if (!work || !walk)
        return 0;
    __u64 index = work->vms.innermost[vm % MAX_VMS] - 1, state = 0, c_frame = 0;
    OPAQUE(index);
    if (index >= MAX_INTERPRETER_FRAMES || index >= work->vms.frame_count)
        return 0;
    const struct interpreter_frame *frame = &work->vms.frames[index];
    vm_read(walk, &state, 8, frame->sp + JIT_SAVED_STATE);
    vm_read(walk, &c_frame, 8, state + walk->info.layout.state.anchor);
    if (JIT_C_FRAME(c_frame) != frame->sp)
        rewind_walk(work, index);
    return 0;
}

static __always_inline void walk_vm(struct scratch *work, __u32 vm, const struct vm_settings *settings)
{
    struct vm_walk *walk = start_walk(work, vm, settings);
    check_innermost_frame(work, vm, walk);
    finish_walk(work, vm, walk);
}
