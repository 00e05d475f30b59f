/* Chooses how often an event really fires: see bpf/thinning.h. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

bool event_is_clock(const struct perf_event_attr *attr);
/* A random period, a little shorter than the one asked for. A frequency is returned as it is. */
__u64 dither_period(const struct perf_event_attr *attr);
