/* Chooses how often an event really fires: see bpf/thinning.h. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

bool event_is_clock(const struct perf_event_attr *attr);
/* A random period, a little shorter than the one asked for. A frequency is returned as it is. */
__u64 dither_period(const struct perf_event_attr *attr);
/*
 * The period for a clock that fires at `current`, some time after `asked` was asked for. An event that is
 * replaced loses the part of a tick that has passed, so it slows down only as far as that is a small part of
 * its life.
 */
__u64 eased_period(__u64 current, __u64 asked, uint64_t since_ns);
