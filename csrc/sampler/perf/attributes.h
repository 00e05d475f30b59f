#pragma once

#include "base/error.h"
#include "sampler/options.h"

/* Makes an event send samples as the perf back end needs them, as far as this machine and this user may. */
int attributes_complete(struct perf_event_attr *attr, const struct session_options *options, size_t ring_size,
                        struct error *error);
