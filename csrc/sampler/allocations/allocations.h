/*
 * Counts every block of the processes that have the library of csrc/preload. The kernel's records of its
 * probes come here and not to the totals, and each process's ring is read in step with them.
 */
#pragma once

#include "sampler/changes.h"

struct allocations;

struct allocations_outcome {
    uint64_t unjudged;  /* the bytes that are left out since they may be garbage */
    uint64_t unreached; /* processes whose memory could not be shared */
};

/* NULL when memory runs out. It takes the hook of the changes. */
struct allocations *allocations_open(struct drain *drain, struct changes *changes);
/* Takes NULL too. */
void allocations_close(struct allocations *all);
void allocations_enable(struct allocations *all, bool enabled);
/* These two take the records of the probes that have a role. */
void allocations_take(struct allocations *all, enum probe_role role, struct raw_sample *sample);
void allocations_take_end(struct allocations *all, enum probe_role role, const struct raw_end *end);
/* After the kernel's records up to a time. True if there is more to do at once. */
bool allocations_read(struct allocations *all, uint64_t time, bool has_all_records);
/* Once it is disabled for good: reads the rest, and adds the blocks that count to the totals. */
struct allocations_outcome allocations_settle(struct allocations *all);
