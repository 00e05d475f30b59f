/* What a session is asked to do, and what it reports. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "object/elf/object.h"
#include "perf/encodings.h"
#include "wire.h"

#define MAX_PROBES 240 /* with the other sources, they fit a byte */

struct session_options {
    enum backend_kind { BACKEND_BPF, BACKEND_PERF, BACKEND_PTRACE } backend;
    bool may_stop; /* the perf back end: threads that run a VM are left to ptrace */
    struct perf_event_attr events[MAX_SAMPLED_EVENTS]; /* each with its period or frequency */
    struct encodings encodings[MAX_SAMPLED_EVENTS];
    size_t event_count;
    bool blocked, preempted, wakers, coroutines;
    bool probes, calls;      /* the latter: some make samples, and are not only scopes' */
    bool values, end_values; /* there are plans, and some for the ends of calls */
    unsigned scopes_of_probes;
    /* Which blocks count, of processes that have the preloaded library. */
    enum counted_blocks { BLOCKS_NONE, BLOCKS_ALL, BLOCKS_AT_PEAK, BLOCKS_UNFREED } blocks;
    unsigned with_address;                 /* a bit for each event */
    unsigned address_flags, mapping_flags; /* of enum value_flag */
    size_t max_labels;                     /* distinct values of each captured label, between two cuts */
    bool kernel_stacks, user_stacks, frame_pointers;
    bool follow;
    bool keep;     /* add samples up as they come; not if a script must see each one first */
    bool timeline; /* and keep the time of each */
    bool wide;     /* the target is a cgroup or the machine, which calls for larger tables */
    int runtime;   /* an enum runtime_mode */
    unsigned depth;
    unsigned rings; /* of the BPF back end, a power of two; 0 to choose */
    size_t buffer;  /* bytes, a power of two; 0 to choose */
    size_t queue;   /* how many samples may wait for the script; 0 for no stream */
    int interval_ms;
    struct kernel_log *kernel_log; /* told of code that appears in the kernel; the drain takes a reference */
    struct scopes **scopes; /* if not NULL, is given the label scopes, which last as the session does */
};

struct target {
    enum { TARGET_PID, TARGET_TID, TARGET_COMMAND, TARGET_SELF, TARGET_CGROUP, TARGET_ALL } kind;
    pid_t id;
    const char *path;      /* of a cgroup, or of a command's program */
    const char *arguments; /* of a command, with spaces between them */
};

struct site {
    const char *path;
    __u64 offset;
    __u64 semaphore; /* the offset of one that is raised while the site is probed, or 0 */
};

/* The instructions at which the calls of one function start, or those at which they end. */
struct probe {
    unsigned number, flags; /* of enum probe_flag */
    const struct site *sites;
    size_t site_count;
    const char *kernel_function; /* in place of sites */
    bool waits;                  /* to be armed with the next, so that they can share events */
};

/* Code that a scope's frame may be in. */
struct scope_body {
    unsigned probe;
    struct file_identity file;
    __u64 start, end;
};

enum loss {
    LOSS_RING,
    LOSS_BUSY,
    LOSS_QUEUE,
    LOSS_MALFORMED,
    LOSS_MEMORY,
    LOSS_UNFINISHED,
    LOSS_COUNT,
};

struct session_counts {
    __u64 taken, samples, filtered;
    __u64 weight; /* of the first event, and of waits */
    __u64 lost[LOSS_COUNT];
    __u64 status[STATUS_COUNT];
    __u64 copied;           /* samples whose walk user space finished */
    __u64 unqueued;         /* in the totals, but too early for a script that had not begun to read */
    __u64 throttles;        /* times that the kernel held the event back */
    __u64 lost_changes;     /* records of mappings and tasks */
    __u64 untracked;        /* children that could not be followed */
    __u64 detached;         /* processes whose events the kernel took away, or that refuse ptrace */
    char detached_comm[16]; /* the last of them */
    __u64 unopened;         /* files and lists of mappings for which there was no descriptor */
    __u64 stale_probes;     /* taken out, since their file was overwritten */
    __u64 unread;           /* values */
    __u64 label_overflow;   /* values that became "[other]" */
    __u64 counted[MAX_SAMPLED_EVENTS]; /* without BPF: each event's own total, sampled or not */
    __u64 stops, stopped_ns;           /* of threads, with ptrace */
    __u64 cut_short;                   /* transfers that a stop ended early */
    __u64 made_up_ns;                  /* the weight that makes up for CPU time which no look saw */
    __u64 slid_ns;        /* the weight at system calls beyond what the kernel's accounts allow */
    __u64 looks, look_ns; /* at a process's coroutines */
    __u64 drain_ns, kernel_ns;
    __u64 kernel_bytes, buffer;
    bool sees_kernel;
};
