/* What the ways of taking samples have in common. Every call is made under the session's lock. */
#pragma once

#include "perf/hotplug.h"
#include "sampler/changes.h"

/* The data of an epoll entry that is not a ring's. */
enum { WAKE_FOR_EXIT = 1, WAKE_BY_THREAD, WAKE_FOR_TICK };

/* The session's parts that a back end works with. */
struct session_parts {
    struct session_options options;
    /* The options' events, at the rates at which they are to fire: a clock may be ahead of what was asked. */
    struct perf_event_attr firing[MAX_SAMPLED_EVENTS];
    struct drain drain;
    struct changes changes;
    struct hotplug hotplug;
    int_list cpus;
    int epoll;
    int wake; /* an eventfd, for the drain thread */
    pid_t drain_tid;
};

/* One thing to sample. A process is announced as a whole, and then thread by thread. */
struct subject {
    enum { SUBJECT_PROCESS, SUBJECT_THREAD, SUBJECT_CGROUP, SUBJECT_ALL } kind;
    pid_t pid, tid;
    bool alone; /* a thread whose process is not a subject */
    int cgroup;
};

struct backend {
    int (*add)(struct backend *, const struct subject *, struct error *);
    int (*enable)(struct backend *, bool enabled, struct error *);
    /* Takes the options' rates, and opens the events anew if `firing` has changed. A failure changes nothing.
     */
    int (*set_rate)(struct backend *, bool must_reopen, struct error *);
    /* Feeds the drain what has arrived, with the changes in between. Returns how far in time that was all.
     */
    uint64_t (*read)(struct backend *, uint64_t now);
    /* Called about once a second. */
    void (*maintain)(struct backend *);
    /* Adds what only the back end knows. */
    void (*count)(struct backend *, struct session_counts *);
    /* Takes one that is half built, too. */
    void (*close)(struct backend *);
    /* Takes the stacks of the blocked threads once more. NULL without blocked time. */
    void (*survey)(struct backend *);
    /*
     * Of one that takes samples itself, else NULL: called on the drain thread for WAKE_FOR_TICK, and before
     * that thread ends. True while a thread is still to be let go.
     */
    bool (*tick)(struct backend *, bool is_last);
    struct event_set events[MAX_SAMPLED_EVENTS];
};

/* Leaves in *backend what it has built, for closing, even when it fails. */
typedef int backend_opener(struct backend **backend, struct session_parts *parts, struct error *error);
backend_opener bpf_backend_open, perf_backend_open, ptrace_backend_open;

/* These take the BPF back end only. */
int bpf_backend_add_probe(struct backend *backend, const struct probe *probe, struct error *error);
int bpf_backend_add_plan(struct backend *backend, __u32 key, const struct capture_plan *plan,
                         struct error *error);
int bpf_backend_add_tracepoint(struct backend *backend, __u64 id, __u64 cookie, struct error *error);
struct shared *bpf_backend_shared(struct backend *backend);
struct allocations *bpf_backend_allocations(struct backend *backend);
/* And this the perf back end. */
void perf_backend_add_plan(struct backend *backend, size_t event, const struct capture_plan *plan);
