#pragma once

#include "base/error.h"
#include "sampler/options.h"

/* Makes an event send samples as the perf back end needs them, as far as this machine and this user may. */
int attributes_complete(struct perf_event_attr *attr, const struct session_options *options, size_t ring_size,
                        struct error *error);
/* Gives it a rate. Returns the weight of its samples, or 0 if each says its own. */
__u64 attributes_set_rate(struct perf_event_attr *attr, const struct perf_event_attr *firing);
