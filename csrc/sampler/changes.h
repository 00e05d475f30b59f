/* The kernel's records of mappings, names, forks and exits, applied in step with the samples. */
#pragma once

#include "perf/events.h"
#include "sampler/drain.h"

struct change {
    uint64_t time, order;
    struct perf_event_header *record;
};

struct changes {
    struct drain *drain;
    struct cpu_rings rings;
    struct event_set events; /* attach the targets to these */
    VECTOR(struct change) pending;
    size_t applied;
    uint64_t collected;
    struct table in_exec; /* the processes that have yet to map their new program */
    bool must_rescan, has_lost;
    /* The events see every process, but only the known ones and their children matter. */
    bool skips_strangers;
    void (*before)(void *context, const struct change *change); /* it is applied; may be NULL */
    void *context;
    __u64 spare[PERF_RECORD_MAX / 8];
};

/* The fields at the end of each record, for any event that writes to these rings. */
void changes_share_rings(struct perf_event_attr *attr);
/* On a zeroed struct. */
int changes_open(struct changes *changes, struct drain *drain, const int_list *cpus, pid_t owner, int epoll,
                 struct error *error);
/* Reads the rings. Call it after noting which samples to take: their mappings are then all here. */
void changes_collect(struct changes *changes);
void changes_apply(struct changes *changes, uint64_t until);
/* Whether the next thing that has happened to a process is an exec. */
bool changes_exec_follows(const struct changes *changes, pid_t pid);
/* Applies one record, checking it first. */
void change_apply(struct processes *processes, const struct perf_event_header *record, uint64_t time);
/* Gives a child that has just been forked its parent's VMs, and the names of its generated code. */
void changes_inherit(struct drain *drain, pid_t parent, pid_t pid, uint64_t time);
/* Reads every known process from /proc again, if records have been missed. */
void changes_recover(struct changes *changes);
void changes_close(struct changes *changes);
