/*
 * The passage of a sample from the program that began it, through the walker of each of its process's VMs, to
 * the ring. A walker is a program of its own, reached by a tail call, so whichever runs last sends the
 * record.
 */
#pragma once

#include "send.h"

/* A tail call stays within one type of program, so each type has its own table of walkers, by runtime. */
struct walkers {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, MAX_RUNTIMES);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} after_event SEC(".maps"), after_tracepoint SEC(".maps"), after_switch SEC(".maps"), after_call SEC(".maps");

enum hook { BY_EVENT = 1, BY_TRACEPOINT, BY_SWITCH, BY_CALL, BY_OTHER };

/* No hook interrupts itself in one task, so this tells apart all runs that share a CPU. */
static __always_inline __u64 owner_of(enum hook hook)
{
    return bpf_get_current_pid_tgid() << 8 | hook;
}

/* Programs interrupt and preempt each other, so each run takes a scratch space that is free. */
static __always_inline struct scratch *claim_scratch(enum hook hook)
{
    __u64 owner = owner_of(hook);
    for (__u32 slot = 0; slot < SCRATCH_SLOTS && slot < settings.slots; slot++) {
        __u32 index = bpf_get_smp_processor_id() * settings.slots + slot;
        struct scratch *work = bpf_map_lookup_elem(&scratch, &index);
        if (work && __sync_val_compare_and_swap(&work->owner, 0, owner) == 0) {
            work->index = index;
            return work;
        }
    }
    return NULL;
}

/* The one that this run has claimed: a tail call passes nothing on. */
static __always_inline struct scratch *claimed_scratch(enum hook hook)
{
    __u64 owner = owner_of(hook);
    for (__u32 slot = 0; slot < SCRATCH_SLOTS && slot < settings.slots; slot++) {
        __u32 index = bpf_get_smp_processor_id() * settings.slots + slot;
        struct scratch *work = bpf_map_lookup_elem(&scratch, &index);
        if (work && work->owner == owner)
            return work;
    }
    return NULL;
}

/* Moves on to the next VM, and returns its runtime; MAX_RUNTIMES if there is none, or it is not running. */
__noinline __u32 next_runtime(struct scratch *work)
{
    if (!work)
        return MAX_RUNTIMES;
    __u64 vm = work->vms.next++;
    OPAQUE(vm);
    /* Any of them may lie in the part of the stack that was not walked. */
    if (vm < MAX_VMS && vm < work->info.vm_count &&
        (work->vms.innermost[vm] || work->record.status != STATUS_COMPLETE))
        return work->info.vms[vm].runtime;
    return MAX_RUNTIMES;
}

__noinline int append_sections(struct scratch *work)
{
    if (!work)
        return 0;
    __u64 at = work->word_count, words = work->vms.word_count;
    OPAQUE(at);
    OPAQUE(words);
    if (words && at <= MAX_RECORD_WORDS - MAX_RUNTIME_WORDS && words <= MAX_RUNTIME_WORDS) {
        bpf_probe_read_kernel(&work->words[at], 8 * words, work->vms.words);
        work->word_count += words;
        work->record.runtime_count = words;
    }
    return 0;
}

/* Returns only if no walker is left to run. One that has yet to be loaded is passed over. */
static __always_inline void hand_over(void *context, void *walkers, struct scratch *work)
{
    if (!settings.runtimes)
        return;
    for (int vm = 0; vm < MAX_VMS; vm++)
        bpf_tail_call(context, walkers, next_runtime(work));
    append_sections(work);
}

/* Sends the record of the current task, and frees the scratch space. */
__noinline int finish(struct scratch *work)
{
    if (!work)
        return 0;
    if (work->record.status == STATUS_WALKING)
        read_code(&work->state);
    send_sample(work, NULL);
    struct cpu_counts *count = only_value(&counts);
    if (count)
        count->spent += bpf_ktime_get_ns() - work->record.time;
    work->owner = 0;
    return 0;
}
