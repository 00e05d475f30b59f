/* Finishes the values that the kernel could not. */
#pragma once

#include "sampler/drain.h"

/*
 * The result has none of the kinds after VALUE_OTHER, and lasts until the next call. `sample` has the stack
 * that they were taken with. It and `process` may be NULL.
 */
struct values values_settle(struct drain *drain, const struct process *process,
                            const struct raw_sample *sample, struct values values);
