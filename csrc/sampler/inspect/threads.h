/* The stacks of a process's threads, as they are now. */
#pragma once

#include "sampler/drain.h"
#include "sampler/inspect/still.h"
#include "sampler/ptrace/capture.h"

/* A thread's sample, which a later one may yet replace. */
struct sight {
    struct sample_record head;
    size_t walked, first_word;
};

struct thread_looks {
    struct drain *drain;
    struct process *process;
    struct still *still;
    VECTOR(struct sight) sights;
    VECTOR(__u64) words; /* their frames and sections */
    bool is_out_of_memory;
    struct capture capture;
};

/* Looks at those that sleep and have not been seen. One that only a stop would show whole becomes restless.
 */
void threads_look_at_sleepers(struct thread_looks *looks);
/* False if any may be in the middle of changing an object. */
bool threads_look_at_held(struct thread_looks *looks);
bool threads_are_seen(const struct thread_looks *looks);
/* Makes do with what can be had of the rest. */
void threads_finish(struct thread_looks *looks);
/* Makes a sample of weight 1 of each thread's sight. */
void threads_deliver(struct thread_looks *looks);
void threads_free(struct thread_looks *looks);
