/* What prof tells the preloaded library, so that it can walk its own stacks: rules, and the process's VMs. */
#pragma once

#include "preload/channel.h"
#include "sampler/walk.h"

/* What a channel has been told. Zeroed, it is ready. */
struct lessons {
    uint32_t epoch, block_count, row_count, rule_count;
    uint64_t version;                 /* of the process, when it was last looked at */
    VECTOR(struct taught_file) files; /* whose rules it has */
    uint32_t vms[MAX_VMS];            /* by their numbers */
};

struct taught_file {
    uint64_t start, end, bias;
    struct image *image; /* NULL for generated code */
};

/* Gives the rules of the code around an address. */
void lessons_teach(struct lessons *lessons, struct channel *channel, struct unwinder *unwinder,
                   struct process *process, uint64_t address);
/* Gives the VMs, and takes the rules back if some of their code has been replaced. */
void lessons_update(struct lessons *lessons, struct channel *channel, const struct process *process);
void lessons_free(struct lessons *lessons);
