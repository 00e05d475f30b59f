/* The plain samples of perf events, for a script to take one by one. The kernel's rings are the only queue.
 */
#pragma once

#include "base/cursor.h"
#include "perf/events.h"

struct stream_record {
    uint64_t time, ip, address, weight;
    uint32_t pid, tid, cpu;
    size_t event;
    struct cursor data; /* a tracepoint's record */
};

/* It must not move once it is open. */
struct perf_stream {
    int_list cpus;
    struct cpu_rings rings;
    VECTOR(struct event_set) sets;
    struct table keys; /* by the id of a perf event: the number of its attachment, above that of its set */
    struct table
        of_thread; /* the attachment that counts, for one that has inherited events and been given more */
    uint32_t last_attachment;
    int epoll;
    uint64_t records, lost, throttles;
    uint64_t spare[PERF_RECORD_MAX / 8];
};

/* On a zeroed one, which is to be closed whatever the result. `size` is of each CPU's ring. */
int stream_open(struct perf_stream *stream, size_t size, struct error *error);
/* Before anything is attached. */
bool stream_add_event(struct perf_stream *stream, const struct perf_event_attr *attr,
                      const struct encodings *encodings);
/* A task, a cgroup's folder, or with -1 for both the machine. */
int stream_attach(struct perf_stream *stream, pid_t task, int cgroup, struct error *error);
bool stream_enable(struct perf_stream *stream, bool enabled);
/* Notes how far the kernel has written. Reading stops there. */
void stream_mark(struct perf_stream *stream);
/* The earliest, which is valid until the next call; false at the mark. */
bool stream_next(struct perf_stream *stream, struct stream_record *record);
uint64_t stream_lost(const struct perf_stream *stream);
/* In a forked copy of the process that opened it, the events are left running. */
void stream_close(struct perf_stream *stream, bool is_owner);
