/* The programs: each source of samples, and the hook that follows new tasks. */
#include "calls.h"
#include "finish.h"
#include "select.h"
#include "walk.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400

static __always_inline int is_wanted(struct task_struct *task)
{
    const struct shared *common = only_value(&shared);
    return common && common->enabled && is_target(common, task) && tid_of(task) != common->own_tid;
}

/* Starts the record of a target, or returns NULL. */
static __always_inline struct scratch *begin(enum hook hook, struct task_struct *task, int source,
                                             int in_kernel)
{
    const struct shared *common = only_value(&shared);
    struct cpu_counts *count = only_value(&counts);
    if (!common || !count)
        return NULL;
    __sync_fetch_and_add(&count->taken, 1);
    if (!passes_filter(common, task, in_kernel)) {
        __sync_fetch_and_add(&count->filtered, 1);
        return NULL;
    }
    struct scratch *work = claim_scratch(hook);
    if (!work) {
        __sync_fetch_and_add(&count->busy, 1);
        return NULL;
    }
    work->word_count = 0;
    work->is_urgent = 0;
    work->window_size = 0;
    work->record = (struct sample_record){
        .kind = RECORD_SAMPLE,
        .source = source,
        .tid = tid_of(task),
        .time = bpf_ktime_get_ns(),
        .process = {KERNEL_READ(KERNEL_READ(task, task_leader), task_start_time), pid_of(task),
                    TASK_LOAD(task, task_exec_id)},
        .cgroup = cgroup_id(cgroup_of(task)),
        .uid = uid_of(task),
        .lost = count->ring_full + count->busy,
        .cpu = bpf_get_smp_processor_id(),
        .in_kernel = in_kernel,
    };
    read_comm(work->record.comm, task);
    return work;
}

static __always_inline void count_kernel_frames(struct scratch *work, long size)
{
    work->record.kernel_count = size > 0 ? (__u64)size / 8 : 0;
    work->word_count = work->record.kernel_count;
}

static __always_inline void add_kernel_stack(struct scratch *work, void *context)
{
    if (settings.kernel_stacks)
        count_kernel_frames(work, bpf_get_stack(context, work->words, MAX_KERNEL_FRAMES * 8, 0));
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
__noinline int add_user_stack(struct scratch *work)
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

static __always_inline void send_end(struct task_struct *task, int source, __u64 key, __u64 result,
                                     __u64 start)
{
    struct end_record record = {RECORD_END, source, 0, tid_of(task), bpf_ktime_get_ns(), key, result, start};
    struct shared *common = only_value(&shared);
    if (bpf_ringbuf_output(own_ring(), &record, sizeof record, wake_flag(0)) && common)
        common->last_lost_end = record.time;
}

/* The weight of an event's tick as a sample; 0 to drop it. */
__noinline __u64 weigh(__u64 event, __u64 worth)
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
static __always_inline struct scratch *begin_event(void *context, enum hook hook, __u64 worth, int in_kernel)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!is_wanted(task))
        return NULL;
    __u64 event = bpf_get_attach_cookie(context) % MAX_SAMPLED_EVENTS, weight = weigh(event, worth);
    struct scratch *work = weight ? begin(hook, task, SOURCE_EVENT, in_kernel) : NULL;
    if (work) {
        work->record.weight = weight;
        work->record.event = event;
    }
    return work;
}

/* Returning 0 keeps the kernel from writing a perf sample as well. */
SEC("perf_event")
int on_event(struct perf_sample_context *context)
{
    if (take_back(context, &after_event, BY_EVENT))
        return 0;
    struct scratch *work = begin_event(context, BY_EVENT, context->period, context->regs[UW_PC] >> 63);
    if (!work)
        return 0;
    if (work->record.in_kernel)
        add_kernel_stack(work, context);
    walk_and_send(context, &after_event, work);
    return 0;
}

/* Runs on every hit, whatever the event's period. Returning 0 would hide the hit from other perf users. */
SEC("tracepoint")
int on_tracepoint(void *context)
{
    if (take_back(context, &after_tracepoint, BY_TRACEPOINT))
        return 1;
    struct scratch *work = begin_event(context, BY_TRACEPOINT, 1, 1);
    if (!work)
        return 1;
    add_kernel_stack(work, context);
    walk_and_send(context, &after_tracepoint, work);
    return 1;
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
    if (work) {
        work->record.kind = RECORD_START;
        work->record.weight = switches_of(task);
        work->record.task_state = state_letter(state);
    }
    return work;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *context)
{
    if (take_back(context, &after_switch, BY_SWITCH))
        return 0;
    struct task_struct *next = (void *)context[2];
    if (is_wanted(next))
        send_end(next, SOURCE_BLOCKED, switches_of(next), WAIT_RUNS, 0);
    struct scratch *work =
        begin_blocked(BY_SWITCH, bpf_get_current_task_btf(), (__u8)context[0] ? 0 : context[3]);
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
        send_end(task, SOURCE_BLOCKED, switches_of(task), WAIT_WOKEN, 0);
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
        count_kernel_frames(work, bpf_get_task_stack(task, work->words, MAX_KERNEL_FRAMES * 8, 0));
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
        count_kernel_frames(work, bpf_get_task_stack(task, work->words, MAX_KERNEL_FRAMES * 8, 0));
    prepare_walk(work, task);
    send_sample(work, task);
    /* If it ran meanwhile, the copy may be torn and the wait's end has gone ahead of its start. */
    if (OPTIONAL_READ(task, task_on_cpu) || switches_of(task) != work->record.weight)
        send_end(task, SOURCE_BLOCKED, work->record.weight, WAIT_CANCELLED, 0);
    work->elsewhere = 0;
    work->owner = 0;
    char progress = 0;
    bpf_seq_write(context->meta->output, &progress, 1);
    return 0;
}

SEC("uprobe")
int on_call(__u64 *regs)
{
    if (take_back(regs, &after_call, BY_CALL))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    const __u32 *probe = probe_at(site_of(regs), 0);
    if (!probe || !is_wanted(task))
        return 0;
    __u64 cookie = *probe, time = bpf_ktime_get_ns(), id = 0;
    /* Even a call that is filtered out or lost is noted, so that its end is not taken for another's. */
    if (cookie & (PROBE_RETURNS | PROBE_LOOPS) && !(id = call_starts(pid_of(task), regs, cookie, time)))
        return 0;
    struct scratch *work = begin(BY_CALL, task, SOURCE_PROBE + PROBE_NUMBER(cookie), 0);
    if (!work)
        return 0;
    const int of_c[PROBE_ARGUMENTS] = {UW_ARGUMENTS}, of_go[PROBE_ARGUMENTS] = {UW_GO_ARGUMENTS};
#pragma unroll
    for (int i = 0; i < PROBE_ARGUMENTS; i++) {
        __u64 in_c = regs[of_c[i]], in_go = regs[of_go[i]];
        OPAQUE(in_c); /* the verifier allows only fixed offsets into the context */
        OPAQUE(in_go);
        work->words[i] = cookie & PROBE_GO ? in_go : in_c;
    }
    work->words[PROBE_ARGUMENTS] = cookie & PROBE_OPEN ? caller_at(regs[UW_SP], regs) : 0;
    work->word_count = work->record.argument_count = PROBE_WORDS;
    work->record.time = time;
    work->record.kind = cookie & PROBE_RETURNS ? RECORD_START : RECORD_SAMPLE;
    work->record.weight = cookie & PROBE_RETURNS ? id : 1;
    if (cookie & PROBE_NO_STACK) {
        send_record(work);
        work->owner = 0;
    } else {
        walk_and_send(regs, &after_call, work);
    }
    return 0;
}

struct hit {
    __u64 *regs;
    __u32 site;
};

static long end_call(__u32 turn, const struct hit *hit)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u32 *probe = probe_at(hit->site, turn);
    if (!probe)
        return 1;
    __u64 cookie = *probe, *regs = hit->regs;
    struct call_key key = call_key_of(pid_of(task), regs, cookie);
    __u64 start = call_ends(key, regs, cookie);
    if (start && cookie & PROBE_RETURNS)
        send_end(task, SOURCE_PROBE + PROBE_NUMBER(cookie), call_id(&key), regs[UW_RESULT], start);
    return 0;
}

SEC("uprobe")
int on_return(__u64 *regs)
{
    struct hit hit = {regs, site_of(regs)};
    bpf_loop(MAX_TURNS, end_call, &hit, 0);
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
    if (!flags)
        bpf_map_delete_elem(&targets, &id);
    else if (bpf_map_update_elem(&targets, &id, &flags, BPF_ANY))
        __sync_fetch_and_add(&count->untracked, 1);
    return 0;
}
