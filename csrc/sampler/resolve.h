/* From a process's addresses to frames that outlive it. */
#pragma once

#include "process/process.h"
#include "sampler/ledger.h"
#include "sampler/sample.h"

struct resolved {
    uint32_t stack;
    enum walk_status status;
    bool can_change; /* the same addresses may be other frames later, as generated code's are */
};

/* Interns a finished sample's stack, cut where it cannot be trusted. The ledger's lock is held. */
struct resolved resolve_stack(struct ledger *ledger, struct process *process,
                              const struct raw_sample *sample);
/* The image that stands for a process's generated code. NULL only when memory runs out. */
struct image *generated_image(struct process *process);
