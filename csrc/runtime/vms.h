/* The VMs in a session's targets. For whoever holds the session's lock. */
#pragma once

#include "runtime/detector.h"

/* What hangs off a process. */
struct process_vms {
    struct vm vms[MAX_VMS];
    size_t count;
    uint32_t last_instance; /* for runtimes to number their heaps by */
};

/* Zeroed, it is ready. */
struct vms {
    struct detector detector;
    void *workspaces[MAX_RUNTIMES];
    uint32_t files_found, last_number;
    /* Told of a process whose VMs have changed. May be NULL. */
    void (*changed)(void *context, struct process *process);
    void *context;
};

/* Has a file searched, if it is not yet. True once it has been. Takes any image, and NULL. */
bool vms_know(struct vms *vms, struct image *image);
/* Notes that a process's code has changed. */
void vms_doubt(struct process *process);
/* Attaches to the VMs that a process is known to have mapped, and lets go of those that it no longer has. */
void vms_update(struct vms *vms, struct process *process);
/* The same for a new child, whose VMs the kernel already knows by its parent's numbers. */
void vms_inherit(struct vms *vms, struct process *process, const struct process *parent);
/* The same, after asking about the files that a stack passes through. */
void vms_notice(struct vms *vms, struct process *process, const __u64 *frames, size_t count);
/* Acts on what the detector has found since the last call. True if it had news. */
bool vms_catch_up(struct vms *vms, struct processes *processes);
/* The detector has been stopped. */
void vms_free(struct vms *vms);

/* Whether it has a VM that only a stopped thread shows exactly. One that steps needs only a copy of the
 * stack. */
bool vms_need_stop(const struct process *process);
/* Empty, not NULL, for a process that has none. */
struct process_vms *vms_of(const struct process *process);
