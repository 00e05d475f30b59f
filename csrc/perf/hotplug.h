/* An event that is bound to a CPU alone dies, without a word, when the CPU goes offline. This notices. */
#pragma once

#include "perf/events.h"

/* A zeroed one watches nothing. */
struct hotplug {
    struct event_set sentinels;
    uint64_t *lifetimes;
};

int hotplug_watch(struct hotplug *hotplug, const int_list *cpus, struct error *error);
/* True once for a CPU that has come online, or has been away, since the last call. */
bool hotplug_returned(struct hotplug *hotplug, size_t cpu_index);
void hotplug_close(struct hotplug *hotplug);
