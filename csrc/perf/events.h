/* Perf events that are opened once for each CPU, and the rings that they write to. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/file.h"
#include "base/table.h"
#include "perf/encodings.h"
#include "perf/ring.h"

/* One ring for each CPU. They belong to the drain thread, so they outlive any target, and a CPU's absence. */
struct cpu_rings {
    struct cpu_ring {
        struct perf_ring ring;
        int fd;
    } * items;
    size_t count;
};

/* One task, one cgroup or everything, on each CPU. */
struct attachment {
    pid_t task; /* -1 unless it is a task */
    int cgroup; /* -1 unless it is one; borrowed */
    int *fds;   /* -1 while a CPU is offline */
    int *links; /* likewise, of a program that has a cookie */
    uint64_t key;
};

/* Zeroed, with the first two fields set, it is ready. */
struct event_set {
    struct perf_event_attr attr;
    const int_list *cpus;
    const struct cpu_rings *rings; /* may be NULL */
    const int *program;            /* a BPF program to run on each sample; may be NULL */
    __u64 cookie;                  /* for that program */
    struct table *keys; /* by the id of each event that is opened, its attachment's key; may be NULL */
    uint64_t key;       /* of the next attachment */
    struct encodings encodings;
    VECTOR(struct attachment) attachments;
};

/* As the kernel gives them; `lost` only with PERF_FORMAT_LOST. */
struct event_totals {
    uint64_t count, lost;
};

/* The fields that every event of a session shares, since they may share a ring. */
void event_use_clock(struct perf_event_attr *attr);
struct perf_event_attr event_dummy(void);
/* Explains errno after a failed perf_event_open. */
int event_error(struct error *error, const struct perf_event_attr *attr, pid_t task);

/* A cookie other than 0 takes a link, for the caller to close. False with errno set. */
bool event_attach_program(int event, int program, __u64 cookie, int *link);

/* The rings wake `epoll` when a quarter full, or if `eager` at any record. */
int cpu_rings_open(struct cpu_rings *rings, const int_list *cpus, pid_t owner, size_t size, bool eager,
                   int epoll, struct error *error);
/* Whether they wake those who wait on the epoll that they were opened with. */
void cpu_rings_watch(const struct cpu_rings *rings, int epoll, bool is_watched);
void cpu_rings_close(struct cpu_rings *rings);

/* Fails with ESRCH if the task is gone. */
int event_set_attach(struct event_set *set, pid_t task, int cgroup, struct error *error);
/* False, with errno set, if any event would not change. */
bool event_set_enable(struct event_set *set, bool enabled);
/* Inherited events keep theirs, and samples go on giving the first period as their weight. */
void event_set_change_period(struct event_set *set, __u64 period);
/* Opens anew the events that a CPU lost by going offline. */
void event_set_revive(struct event_set *set, size_t cpu_index);
/* Adds the events' own totals to `totals`. */
void event_set_add_up(const struct event_set *set, struct event_totals *totals);
void event_set_close(struct event_set *set);
