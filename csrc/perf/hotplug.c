#include "perf/hotplug.h"

#include <stdlib.h>
#include <unistd.h>

int hotplug_watch(struct hotplug *hotplug, const int_list *cpus, struct error *error)
{
    if (hotplug->sentinels.attachments.count)
        return 0;
    hotplug->sentinels = (struct event_set){.attr = event_dummy(), .cpus = cpus};
    hotplug->sentinels.attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
    if (!hotplug->lifetimes && !(hotplug->lifetimes = calloc(cpus->count, sizeof *hotplug->lifetimes)))
        return error_no_memory(error);
    return event_set_attach(&hotplug->sentinels, -1, -1, error);
}

bool hotplug_returned(struct hotplug *hotplug, size_t cpu_index)
{
    if (!hotplug->sentinels.attachments.count)
        return false;
    /* A live event's time goes on. */
    const int *fd = &hotplug->sentinels.attachments.items[0].fds[cpu_index];
    uint64_t reading[2], before = hotplug->lifetimes[cpu_index];
    if (*fd >= 0 && read(*fd, reading, sizeof reading) == sizeof reading && reading[1] > before) {
        hotplug->lifetimes[cpu_index] = reading[1];
        return false;
    }
    hotplug->lifetimes[cpu_index] = 0;
    event_set_revive(&hotplug->sentinels, cpu_index);
    return *fd >= 0;
}

void hotplug_close(struct hotplug *hotplug)
{
    event_set_close(&hotplug->sentinels);
    free(hotplug->lifetimes);
}
