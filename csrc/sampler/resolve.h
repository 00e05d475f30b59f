/* From a process's addresses to frames that outlive it. */
#pragma once

#include "sampler/drain.h"

struct resolved {
    uint32_t stack;
    enum walk_status status;
    bool can_change; /* the same addresses may be other frames later, as generated code's are */
    bool is_early;   /* a VM's frames may be missing only because it had yet to be found */
    uint8_t runtime, vm_state;
    uint16_t instance;
    uint32_t unit;
};

/* Interns a finished sample's stack, cut where it cannot be trusted. The totals' lock is held. */
struct resolved resolve_stack(struct drain *drain, struct process *process, const struct raw_sample *sample);
/* Likewise: puts the sample's kernel frames on top of a stack. */
uint32_t resolve_kernel_frames(struct totals *totals, uint32_t stack, const struct raw_sample *sample);
