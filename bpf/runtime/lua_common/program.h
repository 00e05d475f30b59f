/*
 * What the BPF programs of both Luas share. The file that includes this has defined VM_IS_JIT, and goes on to
 * include its walk and to define `walk_vm`.
 */
#pragma once

#include "bpf/runtime/lua_common/vm.h"
#include "bpf/runtime/walker.h"

#define VM_FUNCTION GLOBAL
#define vm_read(walk, into, size, address) bpf_probe_read_user(into, size, (void *)(address))
#define vm_read_stack vm_read
#include "bpf/runtime/lua_common/search.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct vm_walk));
} workspaces SEC(".maps");

static __always_inline struct vm_walk *start_walk(struct scratch *work, __u32 vm,
                                                  const struct vm_settings *settings)
{
    __u32 index = work->index;
    struct vm_walk *walk = bpf_map_lookup_elem(&workspaces, &index);
    if (!walk)
        return NULL;
    walk->info.interpreter = work->info.vms[vm].interpreter;
    walk->info.interpreter_size = work->info.vms[vm].interpreter_size;
    bpf_probe_read_kernel(&walk->info.layout, sizeof walk->info.layout, settings);
    walk->shape = (__u64)work->record.tid << 32 | work->info.vms[vm].number;
    vm_begin(walk, work->vms.regs, work->stack_top);
    return walk;
}

struct frame_search {
    struct scratch *work;
    struct vm_walk *walk;
    __u32 vm;
};

static long add_frame(__u64 index, struct frame_search *search)
{
    struct vm_walk *walk = search->walk;
    OPAQUE(index);
    if (index >= MAX_INTERPRETER_FRAMES)
        return 1;
    const struct interpreter_frame *frame = &search->work->vms.frames[index];
    if (frame->vm != search->vm)
        return 0;
    /* A frame that the walk was moved on to has lost them. */
    if (!walk->window_count && (!UW_CALL_PUSH || frame->known & UW_BIT(UW_AUX))) {
        walk->regs[UW_FP] = frame->fp;
        walk->regs[UW_AUX] = frame->aux;
    }
    vm_add_frame(walk, frame->sp, frame->caller_sp);
    walk->shape = vm_mix(walk->shape, frame->sp);
    return 0;
}

static long step(__u32 index __attribute__((unused)), struct vm_walk **walk)
{
    return vm_step(*walk) ? 1 : 0;
}

/* Lists the places to search for states. Returns 0 if there are none. */
GLOBAL int add_windows(struct scratch *work, __u32 vm, struct vm_walk *walk)
{
    if (!work || !walk)
        return 0;
    bpf_loop(work->vms.frame_count, add_frame, &(struct frame_search){work, walk, vm}, 0);
    if (work->record.status != STATUS_COMPLETE)
        vm_add_rest(walk, work->state.regs[UW_SP]);
    return walk->window_count != 0;
}

static __always_inline void search_and_walk(struct vm_walk *walk)
{
    bpf_loop(VM_MAX_STEPS, step, &walk, 0);
}

static __always_inline void end_walk(struct scratch *work, __u32 vm, struct vm_walk *walk)
{
    add_section(work, vm % MAX_VMS, walk->entries, walk->count * (sizeof(struct vm_entry) / 8));
    /* A new function must be read before it is collected, or its process ends. */
    work->is_urgent |= walk->has_news;
}
