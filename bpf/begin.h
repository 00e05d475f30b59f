/* What all sources of samples do: begin a record, add its stacks, and send it or its end. */
#pragma once

#include "finish.h"
#include "scopes.h"
#include "walk.h"

static __always_inline int is_wanted_if(struct task_struct *task, int even_if_paused)
{
    const struct shared *common = only_value(&shared);
    return common && (common->enabled | even_if_paused) && is_target(common, task) &&
           tid_of(task) != common->own_tid;
}

static __always_inline int is_wanted(struct task_struct *task)
{
    return is_wanted_if(task, 0);
}

/* Where a task runs; or, if it is looked at from elsewhere, where it last ran or is to start. */
static __always_inline __u32 cpu_of(enum hook hook, struct task_struct *task)
{
    return hook == BY_OTHER ? OPTIONAL_READ(task, task_last_cpu) : bpf_get_smp_processor_id();
}

/* Starts the record of any task, or returns NULL. */
static __always_inline struct scratch *begin_record(enum hook hook, struct task_struct *task, int source,
                                                    int in_kernel)
{
    struct cpu_counts *count = only_value(&counts);
    if (!count)
        return NULL;
    __sync_fetch_and_add(&count->taken, 1);
    struct scratch *work = claim_scratch(hook);
    if (!work) {
        __sync_fetch_and_add(&count->busy, 1);
        return NULL;
    }
    work->word_count = 0;
    work->is_urgent = 0;
    work->window_size = 0;
    /* Field by field, since a copy on the stack would bring the deepest chain of calls near its limit. */
    struct sample_record *record = &work->record;
    __builtin_memset(record, 0, sizeof *record);
    record->kind = RECORD_SAMPLE;
    record->source = source;
    record->tid = tid_of(task);
    record->time = bpf_ktime_get_ns();
    record->process = process_key_of(task);
    record->cgroup = cgroup_id(cgroup_of(task));
    record->uid = uid_of(task);
    record->lost = hook == BY_OTHER ? 0 : count->ring_full + count->busy; /* which are this CPU's */
    record->cpu = cpu_of(hook, task);
    record->in_kernel = in_kernel;
    read_comm(work->record.comm, task);
    return work;
}

/* Starts that of a target, unless the filter needs no values to drop it. */
static __always_inline struct scratch *begin(enum hook hook, struct task_struct *task, int source,
                                             int in_kernel)
{
    const struct shared *common = only_value(&shared);
    if (common && passes_filter(common, task, cpu_of(hook, task), in_kernel, NULL))
        return begin_record(hook, task, source, in_kernel);
    struct cpu_counts *count = only_value(&counts);
    if (count) {
        __sync_fetch_and_add(&count->taken, 1);
        __sync_fetch_and_add(&count->filtered, 1);
    }
    return NULL;
}

/* Follows a record's own values. Returns 0, with the scratch space freed, if the filter drops it. */
static __always_inline int end_data(struct scratch *work, struct task_struct *task)
{
    if (settings.values) {
        const struct shared *common = only_value(&shared);
        struct cpu_counts *count = only_value(&counts);
        if (common && count && !passes_filter(common, task, work->record.cpu, work->record.in_kernel, work)) {
            __sync_fetch_and_add(&count->filtered, 1);
            work->owner = 0;
            return 0;
        }
        add_scopes(work, task);
    }
    work->record.data_count = work->word_count;
    return 1;
}

static __always_inline __u64 *kernel_frames(struct scratch *work)
{
    __u64 at = work->word_count;
    OPAQUE(at);
    return &work->words[at & (2 * MAX_DATA_WORDS - 1)];
}

static __always_inline void count_kernel_frames(struct scratch *work, long size)
{
    work->record.kernel_count = size > 0 ? (__u64)size / 8 : 0;
    work->word_count += work->record.kernel_count;
}

static __always_inline void add_kernel_stack(struct scratch *work, void *context)
{
    if (settings.kernel_stacks)
        count_kernel_frames(work, bpf_get_stack(context, kernel_frames(work), MAX_KERNEL_FRAMES * 8, 0));
}

/* Loads the user registers. Returns 0, with the record finished, if there is no user stack to walk. */
static __always_inline int prepare_walk(struct scratch *work, struct task_struct *task)
{
    struct unwind_state *state = &work->state;
    __u64 mm = KERNEL_READ(task, task_mm);
    /* An exiting task has dropped its memory, and one in the middle of exec has no code yet. */
    if (!settings.user_stacks || TASK_LOAD(task, task_flags) & PF_KTHREAD || !mm ||
        !KERNEL_READ(mm, mm_start_code))
        return 0;
    bpf_probe_read_kernel(state->regs, sizeof state->regs, (void *)bpf_task_pt_regs(task));
    if (!state->regs[UW_PC]) /* a worker that the kernel runs for the process */
        return 0;
    if (UW_IS_32_BIT(state->regs)) {
        work->record.user_count = push_word(work, state->regs[UW_PC]);
        work->record.status = STATUS_UNSUPPORTED_ABI;
        return 0;
    }
    state->known = UW_ALL;
    state->address_mask = settings.address_mask;
    state->interrupted = 1;
    state->guessed = 0;
    state->code = 0;
    state->trampoline = 0;
    /* The C library keeps a thread's own data just above its stack. */
    __u64 own_data = TASK_LOAD(task, task_thread_pointer);
    __u64 main_top = KERNEL_READ(mm, mm_start_stack);
    work->stack_top = main_top - state->regs[UW_SP] < own_data - state->regs[UW_SP] ? main_top : own_data;
    __u64 probed = OPTIONAL_READ(task, task_probed);
    if (probed)
        see_past_probes(state, probed, mm, work->record.in_kernel);
    work->record.status = STATUS_WALKING;
    return 1;
}

/* Adds the current task's native user frames. Returns 1 if its process has VMs. */
GLOBAL int add_user_stack(struct scratch *work)
{
    return work && prepare_walk(work, bpf_get_current_task_btf()) && begin_walk(work) && walk_on(work);
}

/* May not return, so it comes last in a program. */
static __always_inline void walk_and_send(void *context, void *walkers, struct scratch *work)
{
    if (add_user_stack(work))
        hand_over(context, walkers, work);
    finish(work);
}

static __always_inline void send_end_record(const struct end_record *record, __u64 size)
{
    struct shared *common = only_value(&shared);
    if (bpf_ringbuf_output(own_ring(), (void *)record, size, wake_flag(0)) && common)
        common->last_lost_end = record->time;
}
