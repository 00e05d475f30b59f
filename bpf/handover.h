/*
 * How a sample passes from the program that began it to a VM's walker, and back. Both ways are tail calls, so
 * a walker is a program of its own, and has nothing for the verifier to check but its walk.
 */
#pragma once

#include "maps.h"

/* A tail call stays within one type of program, so each type has its own table of walkers, by runtime. */
struct walkers {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, FOR_KERNEL_FRAMES + 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} after_event SEC(".maps"), after_tracepoint SEC(".maps"), after_switch SEC(".maps"), after_call SEC(".maps"),
    after_waking SEC(".maps"), after_kernel SEC(".maps");

/* For a tail call to a constant place, the kernel would patch running code at each load and close. */
static __always_inline __u32 unknown_to_verifier(__u32 place)
{
    const volatile struct shared *common = only_value(&shared);
    return place + (common ? common->zero : 0);
}

enum hook {
    BY_EVENT = 1,
    BY_TRACEPOINT,
    BY_SWITCH,
    BY_CALL,
    BY_WAKING,
    BY_OTHER,
    BY_KERNEL /* plus its slot */
};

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
