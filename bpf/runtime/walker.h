/*
 * What makes a runtime's walker a BPF object. The file that includes this defines `walk_vm`, and may define a
 * map of its own named `workspaces`, which gets an entry for each scratch space.
 */
#pragma once

#include "handover.h"

#define NEWS_NS 4000000

char program_license[] SEC("license") = "Dual MIT/GPL";

/* Looks at the current task's VM of that index in `work->info.vms`, and may call `add_section`. */
static __always_inline void walk_vm(struct scratch *work, __u32 vm, const struct vm_settings *settings);

/* Returns 0 if there is no room. */
static __always_inline int add_section(struct scratch *work, __u32 vm, const void *words, __u64 count)
{
    __u64 at = work->vms.word_count;
    OPAQUE(at);
    OPAQUE(count);
    if (at >= MAX_RUNTIME_WORDS - MAX_SECTION_WORDS || count > MAX_SECTION_WORDS)
        return 0;
    *(struct section_header *)&work->vms.words[at] =
        (struct section_header){work->info.vms[vm].number, count};
    bpf_probe_read_kernel(&work->vms.words[at + 1], 8 * count, words);
    work->vms.word_count += 1 + count;
    return 1;
}

/*
 * A new function must be read before it is freed, or its process ends. A young VM may have one in each
 * sample, so this wakes the drain thread only now and then. Returns 1 if it does.
 */
static __always_inline int wake_for_news(struct scratch *work, __u64 *last)
{
    if (work->record.time - *last < NEWS_NS)
        return 0;
    *last = work->record.time;
    work->is_urgent = 1;
    return 1;
}

/* Takes the native walk back to an interpreter's frame whose rule was wrong, for user space to go on from. */
static __always_inline void rewind_walk(struct scratch *work, __u64 index)
{
    const struct interpreter_frame *frame = &work->vms.frames[index];
    struct unwind_state *state = &work->state;
    work->word_count -= work->record.user_count - frame->depth;
    work->record.user_count = frame->depth;
    work->record.status = STATUS_WALKING;
    work->vms.frame_count = index;
    state->regs[UW_PC] = frame->pc;
    state->regs[UW_SP] = frame->sp;
    state->regs[UW_FP] = frame->fp;
    state->regs[UW_AUX] = frame->aux;
    state->known = frame->known;
    state->interrupted = frame->interrupted;
    state->guessed = frame->guessed;
    state->code = 0;
}

/*
 * Has the native walk go on from a caller that the VM knows of, and then gives this walker another turn.
 * `kept` are the other registers that hold there.
 */
static __always_inline void walk_on_from(struct scratch *work, __u64 pc, __u64 sp, __u64 kept)
{
    struct unwind_state *state = &work->state;
    state->regs[UW_PC] = pc;
    state->regs[UW_SP] = sp;
    state->known = UW_BIT(UW_PC) | UW_BIT(UW_SP) | kept;
    state->interrupted = state->guessed = state->code = 0;
    work->vms.walks_on = 1;
    work->vms.times_walked_on++;
    work->vms.next--;
}

/* Inlined, since Linux 6.1 lets calls nest only eight deep. */
static __always_inline void take_turn(struct scratch *work)
{
    const struct shared *common = only_value(&shared);
    __u32 vm = (work->vms.next - 1) % MAX_VMS;
    if (common)
        walk_vm(work, vm, &common->vm_settings[work->info.vms[vm].settings % MAX_VM_SETTINGS]);
}

static __always_inline void carry_on(void *context, void *walkers, enum hook hook)
{
    struct scratch *work = claimed_scratch(hook);
    if (!work)
        return;
    take_turn(work);
    bpf_tail_call(context, walkers, unknown_to_verifier(WAY_BACK));
    work->owner = 0; /* the session is closing */
}

/* Each has the name, the type and the result of the program that it follows. */
SEC("perf_event")
int on_event(void *context)
{
    carry_on(context, &after_event, BY_EVENT);
    return 0;
}

SEC("tracepoint")
int on_tracepoint(void *context)
{
    carry_on(context, &after_tracepoint, BY_TRACEPOINT);
    return 1;
}

SEC("tp_btf/sched_switch")
int on_switch(void *context)
{
    carry_on(context, &after_switch, BY_SWITCH);
    return 0;
}

SEC("uprobe")
int on_call(void *context)
{
    carry_on(context, &after_call, BY_CALL);
    return 0;
}

SEC("tp_btf/sched_waking")
int on_waking(void *context)
{
    carry_on(context, &after_waking, BY_WAKING);
    return 0;
}

SEC("fentry")
int on_fentry(void *context)
{
    carry_on(context, &after_kernel, BY_KERNEL + settings.kernel_slot);
    return 0;
}

SEC("kprobe")
int on_kprobe(void *context)
{
    carry_on(context, &after_kernel, BY_KERNEL + settings.kernel_slot);
    return 0;
}
