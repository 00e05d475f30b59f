#include "perf/encodings.h"

#include <errno.h>

#include "perf/open.h"

int encodings_open(const struct encodings *encodings, struct perf_event_attr attr, pid_t task, int cpu,
                   unsigned long flags)
{
    const struct encoding *first = encodings->items, *end = first + encodings->count;
    if (first == end)
        return perf_open(&attr, task, cpu, -1, flags);
    const struct encoding *own = first;
    while (own < end && !CPU_ISSET((size_t)cpu, &own->cpus))
        own++;
    /* A CPU that was offline is in no list. The kernel refuses the other types' encodings there. */
    for (const struct encoding *each = own < end ? own : first;; each++) {
        attr.type = each->type;
        attr.config = each->config;
        attr.config1 = each->config1;
        attr.config2 = each->config2;
        int fd = perf_open(&attr, task, cpu, -1, flags);
        if (fd >= 0 || errno != ENOENT || each == own || each + 1 == end)
            return fd;
    }
}
