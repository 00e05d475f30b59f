/* Groups of counting events that start, stop, reset and are read together. A zeroed set is empty. */
#pragma once

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#include "base/vector.h"

/* A snapshot is each group in turn, as read(2) gives it: these three words, then a count for each member. */
enum { GROUP_SIZE, GROUP_ENABLED, GROUP_RUNNING, GROUP_HEADER };

struct counter {
    int fd;
    unsigned slot; /* the caller's number for the event */
    struct perf_event_mmap_page *page;
};

struct counter_group {
    size_t first, size; /* in `members` */
    bool awaits_exec, mapped;
};

struct counter_place {
    pid_t tid;
    int cpu;
    const char *cgroup;
    bool follow, on_exec;
    bool map; /* try user-space reads; the task must be the calling thread */
};

struct counters {
    VECTOR(struct counter) members;
    VECTOR(struct counter_group) groups;
    VECTOR(uint64_t) baseline; /* the snapshot at the last reset; its length is that of every snapshot */
    pid_t process;
    pthread_t thread;
    bool *unforked; /* on a page that reads as zero in a forked child, which does not inherit the others */
};

/* These are false with errno set on failure. */

/* Adds a stopped group, whole or not at all. *failed is the member that was refused. */
bool counters_add(struct counters *set, const struct counter_place *place,
                  const struct perf_event_attr *events, const unsigned *slots, size_t count, size_t *failed);
bool counters_enable(struct counters *set, bool enable);
bool counters_reset(struct counters *set);
/* Fills baseline.count words with the change since the last reset. */
bool counters_read_groups(const struct counters *set, uint64_t *snapshot);

/*
 * The same, with the usual case of one group inline. Where the kernel guards against return-address
 * speculation, each function that returns after a system call adds about 2% to that call.
 */
static inline __attribute__((always_inline)) bool counters_read(const struct counters *set,
                                                                uint64_t *snapshot)
{
    size_t bytes = set->baseline.count * sizeof *snapshot;
    if (set->groups.count != 1 || set->groups.items->mapped ||
        read(set->members.items->fd, snapshot, bytes) != (ssize_t)bytes)
        return counters_read_groups(set, snapshot);
    for (size_t word = 0; word < set->baseline.count; word++)
        snapshot[word] -= set->baseline.items[word];
    return true;
}

bool counters_mapped_here(const struct counters *set);
void counters_close(struct counters *set);
