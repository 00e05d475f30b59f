/* How one event is spelled on each type of core of a hybrid processor. */
#pragma once

#include <linux/perf_event.h>
#include <sched.h>

#define MAX_CORE_TYPES 8

/* With a count of 0, an event's attributes serve every CPU. */
struct encodings {
    size_t count;
    struct encoding {
        __u32 type;
        __u64 config, config1, config2;
        cpu_set_t cpus;
    } items[MAX_CORE_TYPES];
};

/* perf_event_open, with the encoding for that CPU. */
int encodings_open(const struct encodings *encodings, struct perf_event_attr attr, pid_t task, int cpu,
                   unsigned long flags);
