/* The programs of probes: at functions and marked places in a target, and at the kernel's functions. */
#pragma once

#include "begin.h"

#define MAX_KERNEL_NESTING 8

/* What the plan of a call's end needs of its start. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, 8 * KEPT_INPUTS);
} kept_inputs SEC(".maps");

static __always_inline struct scratch *begin_call(enum hook hook, struct task_struct *task, __u64 cookie,
                                                  __u64 id, __u64 time)
{
    struct scratch *work = begin(hook, task, SOURCE_PROBE + PROBE_NUMBER(cookie), hook >= BY_KERNEL);
    if (work) {
        work->word_count = PROBE_WORDS;
        work->words[PROBE_ARGUMENTS] = 0;
        work->record.time = time;
        work->is_urgent = PROBE_ROLE_OF(cookie) == ROLE_BELL;
        work->record.kind = cookie & PROBE_RETURNS ? RECORD_START : RECORD_SAMPLE;
        work->record.weight = cookie & PROBE_RETURNS ? id : 1;
    }
    return work;
}

/* With the arguments among the machine's inputs, where a plan may put others. */
GLOBAL int capture_call(struct scratch *work, __u64 cookie)
{
    OPAQUE(cookie);
    if (!work)
        return 0;
    if (settings.values && cookie & PROBE_VALUES)
        run_plan(work, PLAN_OF_CALL(PROBE_NUMBER(cookie)));
    __builtin_memcpy(work->words, &work->machine.inputs[INPUT_ARGUMENTS], 8UL * PROBE_ARGUMENTS);
    __u64 key = mix(work->record.weight + PROBE_NUMBER(cookie), work->record.time);
    if (settings.end_values && cookie & PROBE_END_VALUES && (work = found_anew(work)))
        bpf_map_update_elem(&kept_inputs, &key, &work->machine.inputs[INPUT_KEPT], BPF_ANY);
    return 0;
}

/* May not return. */
static __always_inline void send_call(void *context, void *walkers, struct scratch *work, __u64 cookie)
{
    if (cookie & PROBE_NO_STACK) {
        send_record(work);
        work->owner = 0;
    } else {
        walk_and_send(context, walkers, work);
    }
}

/* If it cannot be sent with its values, the call counts as unfinished. */
GLOBAL int send_end_with_values(const struct end_record *record)
{
    if (!record || !settings.end_values)
        return 0;
    __u64 number = record->source - SOURCE_PROBE, key = mix(record->key + number, record->start);
    const __u64 *kept = bpf_map_lookup_elem(&kept_inputs, &key);
    struct scratch *work = kept ? claim_scratch(BY_OTHER) : NULL;
    if (!work)
        return 0;
    __builtin_memcpy(&work->machine.inputs[INPUT_KEPT], kept, 8UL * KEPT_INPUTS);
    bpf_map_delete_elem(&kept_inputs, &key);
    work->machine.inputs[INPUT_RESULT] = record->result;
    __builtin_memcpy(work->words, record, sizeof *record);
    work->word_count = sizeof *record / 8;
    run_plan(work, PLAN_OF_END(number));
    __u64 count = work->word_count;
    OPAQUE(count);
    if (count <= MAX_DATA_WORDS)
        send_end_record((const void *)work->words, 8 * count);
    work->owner = 0;
    return 0;
}

static __always_inline void send_call_end(__u64 cookie, __u64 id, __u64 result, __u64 start)
{
    struct end_record record = {RECORD_END,
                                SOURCE_PROBE + PROBE_NUMBER(cookie),
                                (cookie & PROBE_BY_THREAD) != 0,
                                tid_of(bpf_get_current_task_btf()),
                                bpf_ktime_get_ns(),
                                id,
                                result,
                                {start}};
    if (settings.end_values && cookie & PROBE_END_VALUES)
        send_end_with_values(&record);
    else
        send_end_record(&record, sizeof record);
}

SEC("uprobe")
int on_call(__u64 *regs)
{
    if (take_back(regs, &after_call, BY_CALL))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    const __u32 *probe = probe_at(site_of(regs), 0);
    if (!probe)
        return 0;
    __u64 cookie = *probe;
    if (settings.scopes && cookie & PROBE_SCOPE) {
        cross_scope(task, regs, cookie);
        return 0;
    }
    if (!is_wanted_if(task, PROBE_ROLE_OF(cookie) == ROLE_BELL))
        return 0;
    __u64 time = bpf_ktime_get_ns(), id = 0;
    /* Even a call that is filtered out or lost is noted, so that its end is not taken for another's. */
    if (settings.calls && cookie & (PROBE_RETURNS | PROBE_LOOPS) &&
        !(id = call_starts(pid_of(task), regs, cookie, time)))
        return 0;
    struct scratch *work = begin_call(BY_CALL, task, cookie, id, time);
    if (!work)
        return 0;
    load_arguments(work, regs, cookie);
    if (cookie & PROBE_OPEN)
        work->words[PROBE_ARGUMENTS] = caller_at(regs[UW_SP], regs);
    capture_call(work, cookie);
    if (end_data(work, task))
        send_call(regs, &after_call, work, cookie);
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
    if (settings.scopes && cookie & PROBE_SCOPE) {
        cross_scope(task, regs, cookie | PROBE_END);
    } else if (settings.calls) {
        struct call_key key = call_key_of(pid_of(task), regs, cookie);
        __u64 start = call_ends(key, regs, cookie);
        if (start && cookie & PROBE_RETURNS)
            send_call_end(cookie, call_id(&key), regs[UW_RESULT], start);
    }
    return 0;
}

SEC("uprobe")
int on_return(__u64 *regs)
{
    struct hit hit = {regs, site_of(regs)};
    bpf_loop(MAX_TURNS, end_call, &hit, 0);
    return 0;
}

/*
 * The programs of a kernel function are loaded for it alone. A call is known by its thread and by how many
 * of that thread's are open, which is kept at level 0. Returns the id of the one that begins.
 */
static __noinline __u64 kernel_call_starts(__u64 time)
{
    struct call_key key = {0, PROBE_NUMBER(settings.kernel_cookie), bpf_get_current_pid_tgid(), 0, 0};
    const struct call_start *open = bpf_map_lookup_elem(&calls, &key);
    struct call_start start = {time, 0}, levels = {open ? open->time % MAX_KERNEL_NESTING + 1 : 1, 0};
    bpf_map_update_elem(&calls, &key, &levels, BPF_ANY);
    key.caller = levels.time;
    bpf_map_update_elem(&calls, &key, &start, BPF_ANY);
    return call_id(&key);
}

static __always_inline void kernel_call_ends(__u64 result)
{
    struct call_key key = {0, PROBE_NUMBER(settings.kernel_cookie), bpf_get_current_pid_tgid(), 0, 0};
    struct call_start *open = bpf_map_lookup_elem(&calls, &key);
    if (!open || !open->time)
        return;
    key.caller = open->time--;
    const struct call_start *start = bpf_map_lookup_elem(&calls, &key);
    if (start) {
        send_call_end(settings.kernel_cookie, call_id(&key), result, start->time);
        bpf_map_delete_elem(&calls, &key);
    }
}

static __always_inline struct scratch *begin_kernel_call(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    enum hook hook = BY_KERNEL + settings.kernel_slot % MAX_KERNEL_PROBES;
    if (take_back(context, &after_kernel, hook) || !is_wanted(task))
        return NULL;
    __u64 time = bpf_ktime_get_ns(), cookie = settings.kernel_cookie;
    return begin_call(hook, task, cookie, cookie & PROBE_RETURNS ? kernel_call_starts(time) : 0, time);
}

/* At a function's first instruction, frame pointers lead past its caller. */
static __always_inline void add_stack_of_kprobe(struct scratch *work, __u64 *regs)
{
    __u64 first[2] = {0}, caller = regs[UW_AUX];
    if (UW_CALL_PUSH)
        bpf_probe_read_kernel(&caller, sizeof caller, (void *)regs[UW_SP]);
    if (!settings.kernel_stacks || bpf_get_stack(regs, first, sizeof first, 0) <= 0)
        return;
    __u64 *frames = kernel_frames(work);
    frames[0] = first[0];
    frames[1] = caller;
    long size = bpf_get_stack(regs, frames + 2, (MAX_KERNEL_FRAMES - 2) * 8, first[1] == caller ? 2 : 1);
    count_kernel_frames(work, 16 + (size > 0 ? size : 0));
}

static __always_inline void send_kernel_call(void *context, struct scratch *work, int is_kprobe)
{
    capture_call(work, settings.kernel_cookie);
    if (!end_data(work, bpf_get_current_task_btf()))
        return;
    if (!(settings.kernel_cookie & PROBE_NO_STACK))
        is_kprobe ? add_stack_of_kprobe(work, context) : add_kernel_stack(work, context);
    send_call(context, &after_kernel, work, settings.kernel_cookie);
}

SEC("fentry")
int on_fentry(void *context)
{
    struct scratch *work = begin_kernel_call(context);
    if (!work)
        return 0;
    for (int i = 0; i < PROBE_ARGUMENTS; i++) {
        __u64 argument = 0;
        bpf_get_func_arg(context, i, &argument);
        work->machine.inputs[INPUT_ARGUMENTS + i] = argument;
    }
    send_kernel_call(context, work, 0);
    return 0;
}

SEC("fexit")
int on_fexit(void *context)
{
    __u64 result = 0;
    bpf_get_func_ret(context, &result);
    kernel_call_ends(result);
    return 0;
}

SEC("kprobe")
int on_kprobe(__u64 *regs)
{
    struct scratch *work = begin_kernel_call(regs);
    if (work) {
        load_arguments(work, regs, 0);
        send_kernel_call(regs, work, 1);
    }
    return 0;
}

SEC("kretprobe")
int on_kretprobe(__u64 *regs)
{
    kernel_call_ends(regs[UW_RESULT]);
    return 0;
}
