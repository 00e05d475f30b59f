/* The end of a sample: each of its process's VMs gets its turn, and then the record is sent. */
#pragma once

#include "handover.h"
#include "send.h"
#include "walk.h"

/* Moves on to the next VM, and returns its runtime; MAX_RUNTIMES if there is none, or it is not running. */
GLOBAL __u32 next_runtime(struct scratch *work)
{
    if (!work)
        return MAX_RUNTIMES;
    __u64 vm = work->vms.next++;
    OPAQUE(vm);
    /* Any of them may lie in the part of the stack that was not walked. */
    if (vm < MAX_VMS && vm < work->info.vm_count &&
        (work->vms.innermost[vm] || work->record.status != STATUS_COMPLETE ||
         work->info.vms[vm].flags &
             (work->vms.times_walked_on ? VM_ALWAYS_WALKED | VM_STEPS : VM_ALWAYS_WALKED)))
        return work->info.vms[vm].runtime;
    return MAX_RUNTIMES;
}

GLOBAL int append_sections(struct scratch *work)
{
    if (!work)
        return 0;
    __u64 at = work->word_count, words = work->vms.word_count;
    if (!words)
        return 0;
    OPAQUE(at);
    OPAQUE(words);
    if (at <= MAX_RECORD_WORDS - MAX_RUNTIME_WORDS && words <= MAX_RUNTIME_WORDS) {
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
GLOBAL int finish(struct scratch *work)
{
    if (!work)
        return 0;
    if (work->record.status == STATUS_WALKING)
        read_code(&work->state);
    send_sample(work, NULL, copy_own_block);
    struct cpu_counts *count = only_value(&counts);
    if (count)
        count->spent += bpf_ktime_get_ns() - work->record.time;
    work->owner = 0;
    return 0;
}

/* Comes first in a program that hands over. Returns 1 if this run was a walker's return, and is now done. */
static __always_inline int take_back(void *context, void *walkers, enum hook hook)
{
    struct scratch *work = settings.runtimes ? claimed_scratch(hook) : NULL;
    if (!work)
        return 0;
    if (!work->vms.walks_on || walk_on(work))
        hand_over(context, walkers, work);
    finish(work);
    return 1;
}
