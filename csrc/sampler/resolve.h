/* From a process's addresses to frames that outlive it. */
#pragma once

#include "sampler/engine.h"

struct resolved {
    uint32_t stack;
    enum walk_status status;
    bool can_change; /* the same addresses may be other frames later, as generated code's are */
    uint32_t lua_vm;
};

/* Interns a finished sample's stack, cut where it cannot be trusted. The ledger's lock is held. */
struct resolved resolve_stack(struct engine *engine, struct process *process,
                              const struct raw_sample *sample);
/* The image that stands for a process's generated code. NULL only when memory runs out. */
struct image *generated_image(struct process *process);
