/* The walker of CPython. */
#include "bpf/runtime/walker.h"

#define PY_FUNCTION GLOBAL
#define py_copy bpf_probe_read_kernel
#define py_read(walk, into, size, address) bpf_probe_read_user(into, size, (void *)(address))

static __always_inline __u32 py_stack_pointer(const struct scratch *work, __u64 index)
{
    OPAQUE(index);
    return work->vms.stack_pointers[index & (MAX_USER_FRAMES - 1)];
}

#include "bpf/runtime/python/walk.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct py_walk));
} workspaces SEC(".maps");

struct turn {
    struct scratch *work;
    struct py_walk *walk;
};

static long find_own_frame(__u32 index, struct turn *turn)
{
    struct py_walk *walk = turn->walk;
    __u64 at = turn->work->word_count - walk->native_count + index;
    OPAQUE(at);
    if (at >= MAX_RECORD_WORDS)
        return 1;
    walk->native = turn->work->words[at] - walk->base - walk->settings.code < walk->settings.code_size;
    return walk->native ? 1 : 0;
}

static long step(__u32 index __attribute__((unused)), struct turn *turn)
{
    return py_step(turn->walk, turn->work) ? 1 : 0;
}

GLOBAL int walk_thread(struct scratch *work, __u32 vm, struct py_walk *walk)
{
    if (!work || !walk)
        return 0;
    struct turn turn = {work, walk};
    walk->native_count = work->record.user_count;
    walk->native = 0;
    bpf_loop(walk->native_count, find_own_frame, &turn, 0);
    if (!walk->native && work->record.status == STATUS_COMPLETE)
        return 0;
    walk->now = work->record.time;
    walk->sp = work->vms.regs[UW_SP];
    walk->stack_size = work->stack_top - walk->sp > MAX_FRAME_SIZE ? 0 : work->stack_top - walk->sp;
    py_begin(walk, work->vms.regs, work);
    bpf_loop(PY_MAX_STEPS, step, &turn, 0);
    add_section(work, vm % MAX_VMS, walk->words, walk->count);
    work->is_urgent |= walk->has_news; /* what the section has no room for must be read before it is freed */
    return 0;
}

static __always_inline void walk_vm(struct scratch *work, __u32 vm, const struct vm_settings *given)
{
    __u32 index = work->index;
    struct py_walk *walk = bpf_map_lookup_elem(&workspaces, &index);
    if (!walk)
        return;
    walk->settings = *(const struct py_settings *)given;
    walk->base = work->info.vms[vm].interpreter;
    walk->number = (__u64)work->record.process.pid << 32 | work->info.vms[vm].number;
    walk->thread = TASK_LOAD(bpf_get_current_task_btf(), task_thread_pointer);
    walk_thread(work, vm, walk);
}
