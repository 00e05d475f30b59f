/* The walk in user space: of what the kernel left unfinished, and of every sample of the perf back end. */
#pragma once

#include "process/generated.h"
#include "sampler/sample.h"

struct unwinder {
    struct rulebook book;
    struct rule_block *forced, *unreadable; /* the blocks of code that has no rules of its own */
    struct generated_rules generated;
    bool frame_pointers;
    unsigned depth;
    /* Told of each block that a walk crosses; `missed` is the one where the kernel stopped. May be NULL. */
    void (*upload)(void *context, struct process *process, uint64_t address, struct rule_block *block,
                   bool missed);
    void *context;
    /* Asked at generated code. True if it has added frames, and perhaps a status that ends the walk. May be
     * NULL. */
    bool (*step)(struct unwinder *unwinder, struct process *process, struct raw_sample *sample);
    __u64 frames[MAX_USER_FRAMES];
    __u64 stack_pointers[MAX_USER_FRAMES]; /* of the frames that were walked here */
};

bool unwinder_init(struct unwinder *unwinder, unsigned depth, bool frame_pointers);
/* The rules around an address of a mapping; NULL only when memory runs out. */
struct rule_block *unwinder_block(struct unwinder *unwinder, struct process *process,
                                  const struct mapping *mapping, uint64_t address);
/* Finishes the sample's walk. Its user frames are then the unwinder's, until the next call. */
void unwinder_finish(struct unwinder *unwinder, struct process *process, struct raw_sample *sample);
void unwinder_free(struct unwinder *unwinder);
