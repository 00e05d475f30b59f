/* Adds the current task's Lua frames to its record. */
#pragma once

#include "maps.h"

#define VM_FUNCTION __noinline
#define vm_read(walk, into, size, address) bpf_probe_read_user(into, size, (void *)(address))
#define vm_read_stack vm_read
#include "vm_walk.h"

/* Called before the native walk, which changes the registers. */
__noinline int begin_lua(struct scratch *work)
{
    if (work) {
        work->vm.info = work->info.vm;
        vm_begin(&work->vm, work->state.regs, work->stack_top);
    }
    return 0;
}

/* LuaJIT's traces have no unwind rule, and its interpreter's is wrong in places. User space mends both. */
__noinline int defies_rule(struct scratch *work, int is_generated)
{
    if (!work || is_generated)
        return 1;
    __u64 sp = work->state.regs[UW_SP], state = 0, c_frame = 0;
    if (work->vm.window_count ||
        work->state.regs[UW_PC] - work->info.vm.interpreter >= work->info.vm.interpreter_size)
        return 0;
    vm_read(&work->vm, &state, 8, sp + JIT_SAVED_STATE);
    vm_read(&work->vm, &c_frame, 8, state + work->info.vm.layout.state.anchor);
    return (c_frame & ~3ULL) != sp;
}

/* Called at each native frame of the interpreter, before the step to its caller and after. */
__noinline int enter_interpreter(struct scratch *work)
{
    if (!work)
        return 0;
    if (!work->vm.window_count) {
        work->vm.regs[UW_FP] = work->state.regs[UW_FP];
        work->vm.regs[UW_AUX] = work->state.regs[UW_AUX];
    }
    work->interpreter_sp = work->state.regs[UW_SP];
    return 0;
}

__noinline int leave_interpreter(struct scratch *work)
{
    if (work) {
        vm_add_frame(&work->vm, work->interpreter_sp, work->state.regs[UW_SP]);
        work->interpreter_sp = 0;
    }
    return 0;
}

static long vm_callback(__u32 index __attribute__((unused)), struct vm_walk **walk)
{
    return vm_step(*walk) ? 1 : 0;
}

static __always_inline void add_lua_frames(struct scratch *work)
{
    struct vm_walk *walk = &work->vm;
    if (work->record.status != STATUS_COMPLETE)
        vm_add_rest(walk, work->state.regs[UW_SP]);
    if (!walk->window_count)
        return;
    bpf_loop(VM_MAX_STEPS, vm_callback, &walk, 0);
    __u64 at = work->word_count, words = work->vm.count * (sizeof(struct vm_entry) / 8);
    OPAQUE(at);
    OPAQUE(words);
    if (at > MAX_RECORD_WORDS - MAX_RUNTIME_WORDS || words > MAX_RUNTIME_WORDS)
        return;
    bpf_probe_read_kernel(&work->words[at], 8 * words, work->vm.entries);
    work->word_count += words;
    work->record.runtime_count = words;
    /* A new function must be read before it is collected, or its process ends. */
    work->is_urgent = work->vm.has_news;
}
