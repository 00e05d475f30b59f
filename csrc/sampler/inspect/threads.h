/* The stacks of a process's threads, as they are now. */
#pragma once

#include "sampler/drain.h"
#include "sampler/inspect/still.h"
#include "sampler/ptrace/capture.h"

struct thread_looks {
    struct drain *drain;
    struct process *process;
    struct still *still;
    bool makes_samples; /* one for each thread, of weight 1 */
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
