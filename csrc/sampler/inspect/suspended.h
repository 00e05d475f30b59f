/* Suspended coroutines: gathered by a walk with no lock, and then made samples of. */
#pragma once

#include "sampler/drain.h"
#include "sampler/inspect/search.h"

#define STATE_SUSPENDED 'c' /* in place of a thread's letter */

/* Zeroed, it is empty. */
struct suspended {
    VECTOR(__u64) words; /* sections, each with its header */
    size_t count;
    uint32_t vm;   /* whose those are that are added next */
    uint64_t lost; /* for want of memory */
};

/* A `found` for a struct heap_walk. */
void suspended_add(void *suspended, struct vm_section section);
void suspended_empty(struct suspended *suspended);
/* With the session's lock. Each is a wait from that time, with that weight. */
void suspended_deliver(const struct suspended *suspended, struct drain *drain, struct process *process,
                       uint64_t time, uint64_t weight);
