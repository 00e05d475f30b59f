/*
 * Lua frames for a sample that came without them. The VM is read as soon as can be, but it has run on. So
 * only a function that the sample's own registers and stack show to have been running is believed.
 */
#pragma once

#include "runtime/runtime.h"

/*
 * Leaves a record's entries in the runtime's walk, and returns how many; 0 if no Lua was running. A thread
 * that `is_blocked` is not expected to have moved.
 */
size_t late_read(struct runtime *runtime, struct process *process, const struct walked_stack *sample,
                 bool is_blocked);
