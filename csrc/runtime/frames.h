/* A sample's way through its process's VMs: from their sections to one stack. */
#pragma once

#include "runtime/vms.h"
#include "runtime/weave.h"

/* The detail of a native frame whose file had yet to be searched: see frames_early_note. */
#define FRAME_UNSEARCHED 1

struct sections_seen {
    const __u64 *words;
    size_t count;
    bool is_late; /* they were read after the sample */
};

struct woven {
    size_t count;
    bool can_change;  /* the same sample may get better frames later */
    bool is_early;    /* it came before a VM that it passes through could be walked */
    uint32_t runtime; /* whose labels these are */
    struct vm_labels labels;
};

/* Walks the VMs of a thread that stands still. Returns how many words of sections that makes. */
size_t frames_walk(struct vms *vms, struct process *process, const struct thread_view *thread,
                   __u64 words[MAX_RUNTIME_WORDS]);
/* Reads the VMs that a thread was in, after its sample. Returns how many words of sections that makes. */
size_t frames_read_late(struct vms *vms, struct process *process, const struct thread_view *thread,
                        bool is_blocked, __u64 words[MAX_RUNTIME_WORDS]);
/* Has a VM take a walk through its generated code. False if the walk is in no such code. */
bool frames_step(struct vms *vms, struct process *process, struct sections_seen sections,
                 struct stepping *stepping);
/* Lists the section that this has made, and then the others. Returns how many words that makes. */
size_t frames_join_stepped(const struct stepping *stepping, struct sections_seen sections,
                           __u64 words[MAX_RUNTIME_WORDS]);
/* True if a VM knows better than the view's native frames. */
bool frames_mend(const struct process *process, struct sections_seen sections,
                 const struct thread_view *thread, struct restart *restart);
/* Of our own process: the addresses of the coroutines that a sample was in, innermost first. */
size_t frames_coroutines(const struct process *process, struct sections_seen sections, uint64_t *addresses,
                         size_t most);
/* Fills `frames`, root first. The weaving has been begun. */
struct woven frames_weave(struct vms *vms, struct process *process, struct sections_seen sections,
                          struct weaving *weaving, enum runtime_mode mode,
                          struct store_frame frames[MAX_WOVEN_FRAMES]);
/*
 * For any thread, when it names a frame that is FRAME_UNSEARCHED: the VM whose frames are missing under it,
 * and why. NULL if there is none.
 */
const struct vm_file *frames_early_note(const struct store_frame *frame, const char **reason);
