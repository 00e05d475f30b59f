/* A saved sample's addresses, from whichever it has: a copy of its stack, a call chain, or only its pc. */
#pragma once

#include "perf/saved.h"
#include "sampler/sample.h"

struct saved_stack {
    struct raw_sample raw; /* with STATUS_WALKING if its user frames are yet to be found */
    __u64 kernel[MAX_KERNEL_FRAMES], user[MAX_USER_FRAMES];
};

/* `misc` is from the record's header. False if the record is too short. */
bool saved_stack_read(struct saved_stack *stack, const struct saved_event *event,
                      const struct saved_sample *sample, unsigned misc);
