/*
 * Lua frames for a sample that came without them. The VM is read as soon as can be, but it has run on. So
 * only a function that the sample's own registers and stack show to have been running is believed.
 */
#pragma once

#include "runtime/runtime.h"

struct late_sample {
    const __u64 *regs; /* as they were interrupted */
    struct stack_copy *stack;
    const __u64 *frames, *stack_pointers; /* of each native frame, leaf first */
    size_t count;
    bool is_blocked; /* the thread is not expected to have moved */
};

/* Leaves a record's entries in the runtime's walk, and returns how many. 0 if no Lua was running. */
size_t late_read(struct runtime *runtime, struct process *process, const struct late_sample *sample);
