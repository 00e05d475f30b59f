/* The programs: each source of samples, and the hook that follows new tasks. */
#include "probes.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400
#define FAIR_POLICIES 0x29 /* a bit each for SCHED_OTHER, SCHED_BATCH and SCHED_IDLE */

/* The weight of an event's tick as a sample; 0 to drop it. */
GLOBAL __u64 weigh(__u64 event, __u64 worth)
{
    const struct shared *common = only_value(&shared);
    struct cpu_counts *count = only_value(&counts);
    if (!common || !count || event >= MAX_SAMPLED_EVENTS)
        return 0;
    const struct event_rate *rate = &common->rates[event];
    if (rate->interval)
        return pace(&count->pacing[event], rate->interval, bpf_ktime_get_ns(), bpf_get_prandom_u32());
    return thin(&count->thinning[event], rate->tick ?: worth, rate->period, bpf_get_prandom_u32());
}

/* Returns NULL if this tick of the event is not to be a sample. */
static __always_inline struct scratch *begin_event(__u64 event, enum hook hook, __u64 worth, int in_kernel)
{
    __u64 weight = weigh(event, worth);
    struct scratch *work = weight ? begin(hook, bpf_get_current_task_btf(), SOURCE_EVENT, in_kernel) : NULL;
    if (work) {
        work->record.weight = weight;
        work->record.event = event;
    }
    return work;
}

/*
 * Passes each tick on, and adds the kernel's frames to a sample that comes back for them. It does no more,
 * since Linux 7.3 verifies a program of this type several times if it asks for those. Returning 0 keeps the
 * kernel from writing a perf sample as well.
 */
SEC("perf_event")
int on_tick(void *context)
{
    struct scratch *work = claimed_scratch(BY_EVENT);
    if (work)
        add_kernel_stack(work, context);
    bpf_tail_call(context, &after_event, unknown_to_verifier(WAY_BACK));
    if (work)
        work->owner = 0; /* the session is closing */
    return 0;
}

SEC("perf_event")
int on_event(struct perf_sample_context *context)
{
    struct scratch *work = claimed_scratch(BY_EVENT);
    if (!work) {
        struct task_struct *task = bpf_get_current_task_btf();
        __u64 event = bpf_get_attach_cookie(context) % MAX_SAMPLED_EVENTS;
        if (!is_wanted(task) ||
            !(work = begin_event(event, BY_EVENT, context->period, context->regs[UW_PC] >> 63)))
            return 0;
        if (settings.with_address && settings.with_address >> event & 1)
            add_address(work, task, context->address);
        if (!end_data(work, task))
            return 0;
        work->is_walked = 0;
        if (work->record.in_kernel) {
            bpf_tail_call(context, &after_event, unknown_to_verifier(FOR_KERNEL_FRAMES));
        } else if (settings.precise) {
            *kernel_frames(work) = context->regs[UW_PC];
            count_kernel_frames(work, 8);
        }
    }
    if (work->is_walked++ ? !work->vms.walks_on || walk_on(work) : add_user_stack(work))
        hand_over(context, &after_event, work);
    finish(work);
    return 0;
}

#define SYSTEM_CALL_FIELD 8 /* in the records of raw_syscalls */

/* The key of the current system call's plan; 0 if it is not wanted. A 32-bit process has other numbers. */
static __always_inline __u32 plan_of_system_call(__u32 first, const __u64 *context)
{
    __u64 number;
    bpf_probe_read_kernel(&number, sizeof number, (const char *)context + SYSTEM_CALL_FIELD);
    __u32 key = first + number;
    const __u64 *regs = (const void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    if (number >= MAX_SYSTEM_CALLS || !bpf_map_lookup_elem(&plans, &key))
        return 0;
    __u64 mode = 0;
    bpf_probe_read_kernel(&mode, sizeof mode, &regs[UW_MODE]);
    return UW_MODE_IS_32_BIT(mode) ? 0 : key;
}

/* Runs on every hit, whatever the event's period. Returning 0 would hide the hit from other perf users. */
SEC("tracepoint")
int on_tracepoint(__u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (take_back(context, &after_tracepoint, BY_TRACEPOINT) || !is_wanted(task))
        return 1;
    __u64 cookie = bpf_get_attach_cookie(context), event = cookie % MAX_SAMPLED_EVENTS, member = cookie >> 8;
    __u32 plan = PLAN_OF_TRACEPOINT(event, member);
    if (settings.values && member >= FIRST_SYSTEM_CALL && !(plan = plan_of_system_call(plan, context)))
        return 1;
    struct scratch *work = begin_event(event, BY_TRACEPOINT, 1, 1);
    if (!work)
        return 1;
    if (settings.values) {
        work->machine.record = (__u64)context;
        run_plan(work, plan);
    }
    if (!end_data(work, task))
        return 1;
    add_kernel_stack(work, context);
    walk_and_send(context, &after_tracepoint, work);
    return 1;
}

static __always_inline void send_end(struct task_struct *task, __u64 key, enum wait_end how, __u64 ago)
{
    struct end_record record = {RECORD_END, SOURCE_BLOCKED, 0, tid_of(task), bpf_ktime_get_ns(), key,
                                how,        {ago}};
    send_end_record(&record, sizeof record);
}

static __always_inline __u8 state_letter(__u32 state)
{
    if (state & TASK_STOPPED_OR_TRACED)
        return 'T';
    if (state & TASK_UNINTERRUPTIBLE)
        return state & TASK_NOLOAD ? 'I' : 'D';
    return state ? 'S' : 'R';
}

/* The count stands still while the task is off the CPU, so it pairs the two ends of that time. */
static __always_inline __u64 switches_of(struct task_struct *task)
{
    return TASK_LOAD(task, task_voluntary_switches) + TASK_LOAD(task, task_forced_switches);
}

static __always_inline struct scratch *begin_blocked(enum hook hook, struct task_struct *task, __u32 state)
{
    if (state & TASK_DEAD || (!state && !settings.preempted) || !is_wanted(task))
        return NULL;
    struct scratch *work = begin(hook, task, SOURCE_BLOCKED, 1);
    if (!work || !end_data(work, task))
        return NULL;
    work->record.kind = RECORD_START;
    work->record.weight = switches_of(task);
    work->record.task_state = state_letter(state);
    return work;
}

/* Some kernels leave out a switch now and then. The scheduler knows how long a fair task has run since. */
static __always_inline void make_up_for_unseen_switch(struct task_struct *task, struct task_struct *next)
{
    struct cpu_counts *count = only_value(&counts);
    if (!count)
        return;
    __u64 expected = count->running;
    count->running = (__u64)next;
    if (!expected || expected == (__u64)task || !is_wanted(task))
        return;
    __u64 ran = TASK_LOAD(task, task_cpu_time) - TASK_LOAD(task, task_earlier_cpu_time);
    int is_fair = FAIR_POLICIES >> (TASK_LOAD(task, task_policy) & 7) & 1;
    send_end(task, switches_of(task) - 1, WAIT_RUNS, is_fair ? ran : ~0ULL);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *context)
{
    if (take_back(context, &after_switch, BY_SWITCH))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf(), *next = (void *)context[2];
    make_up_for_unseen_switch(task, next);
    if (is_wanted(next))
        send_end(next, switches_of(next), WAIT_RUNS, 0);
    struct scratch *work = begin_blocked(BY_SWITCH, task, (__u8)context[0] ? 0 : context[3]);
    if (work) {
        add_kernel_stack(work, context);
        walk_and_send(context, &after_switch, work);
    }
    return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wake(__u64 *context)
{
    struct task_struct *task = (void *)context[0];
    if (is_wanted(task))
        send_end(task, switches_of(task), WAIT_WOKEN, 0);
    return 0;
}

/*
 * Unlike sched_wakeup, this always runs in the waker. Its kernel frames tell an interrupt from the thread
 * that was interrupted. Only a target's own frames are walked.
 */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *context)
{
    struct task_struct *woken = (void *)context[0], *task = bpf_get_current_task_btf();
    if (take_back(context, &after_waking, BY_WAKING) || !is_wanted(woken))
        return 0;
    struct scratch *work = begin_record(BY_WAKING, task, SOURCE_BLOCKED, 1);
    if (!work)
        return 0;
    work->record.kind = RECORD_WAKER;
    work->record.weight = switches_of(woken);
    work->words[0] = tid_of(woken);
    work->word_count = work->record.data_count = 1;
    count_kernel_frames(work, bpf_get_stack(context, &work->words[1], MAX_KERNEL_FRAMES * 8, 0));
    if (is_wanted(task))
        walk_and_send(context, &after_waking, work);
    else
        finish(work);
    return 0;
}

/* A new task waits for a CPU before it has run any code of its own. */
SEC("tp_btf/sched_wakeup_new")
int on_first_wake(__u64 *context)
{
    struct task_struct *task = (void *)context[0];
    struct scratch *work = begin_blocked(BY_OTHER, task, 0);
    if (!work)
        return 0;
    if (settings.kernel_stacks)
        count_kernel_frames(work, bpf_get_task_stack(task, kernel_frames(work), MAX_KERNEL_FRAMES * 8, 0));
    send_record(work);
    work->owner = 0;
    return 0;
}

/* Run over all tasks when sampling starts, to find those that are blocked already. */
SEC("iter.s/task")
int on_each_task(struct task_iterator_context *context)
{
    struct task_struct *task = context->task;
    if (!task || OPTIONAL_READ(task, task_on_cpu))
        return 0;
    struct scratch *work = begin_blocked(BY_OTHER, task, TASK_LOAD(task, task_state));
    if (!work)
        return 0;
    work->elsewhere = 1;
    if (settings.kernel_stacks)
        count_kernel_frames(work, bpf_get_task_stack(task, kernel_frames(work), MAX_KERNEL_FRAMES * 8, 0));
    prepare_walk(work, task);
    send_sample(work, task, copy_block_of_other);
    /* If it ran meanwhile, the copy may be torn and the wait's end has gone ahead of its start. */
    if (OPTIONAL_READ(task, task_on_cpu) || switches_of(task) != work->record.weight)
        send_end(task, work->record.weight, WAIT_CANCELLED, 0);
    work->elsewhere = 0;
    work->owner = 0;
    char progress = 0;
    bpf_seq_write(context->meta->output, &progress, 1);
    return 0;
}

/* Runs before the new task does, so following leaves no gap, and a reused id never stays a target. It is
 * untyped, since for a typed hook libbpf reads all of the kernel's types. */
SEC("raw_tp/sched_process_fork")
int on_fork(__u64 *context)
{
    struct task_struct *parent = (void *)context[0], *child = (void *)context[1];
    struct cpu_counts *count = only_value(&counts);
    __u32 id = tid_of(child), flags = 0;
    if (!id || !count)
        return 0;
    if (settings.follow) {
        __u32 whole = target_flags(pid_of(parent)) & TARGET_PROCESS;
        __u32 alone = target_flags(tid_of(parent)) & TARGET_THREAD;
        if (id == pid_of(child))
            flags = whole || alone ? TARGET_PROCESS : 0;
        else
            flags = alone;
    }
    /* A child may run for milliseconds before user space has heard of it. */
    struct process_key key = {.pid = settings.runtimes && id == pid_of(child) ? pid_of(parent) : 0};
    const struct process_entry *vms = key.pid ? bpf_map_lookup_elem(&processes, &key) : NULL;
    key.pid = id;
    if (vms)
        bpf_map_update_elem(&processes, &key, vms, BPF_ANY);
    if (!flags)
        bpf_map_delete_elem(&targets, &id);
    else if (bpf_map_update_elem(&targets, &id, &flags, BPF_ANY))
        __sync_fetch_and_add(&count->untracked, 1);
    return 0;
}
