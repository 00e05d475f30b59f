/* What the files of the tracer share. */
#pragma once

#include <sched.h>

#include "process/task_files.h"
#include "sampler/backend.h"
#include "sampler/ptrace/capture.h"
#include "sampler/ptrace/employer.h"
#include "sampler/ptrace/host.h"
#include "sampler/ptrace/own_clock.h"
#include "stop/repair.h"

#define BUSY_TURNS 64  /* for which a thread that was seen to run is looked at in each */
#define MAX_REFUSALS 3 /* in a row: one may be for another profiler's stop, or an exit */
#define MOST_ANCESTORS 16

enum origin { ORIGIN_FOLLOWED, ORIGIN_NAMED, ORIGIN_LAUNCHED };

/* A process. */
struct traced {
    pid_t pid, parent, group;
    enum origin origin;
    size_t threads;
    pid_t watcher; /* a child that may be about to trace it */
    bool follows;  /* its new threads and children are sampled too */
    bool is_being_stopped, is_out_of_reach_apart;
    uint8_t refusals;
    bool was_refused;
    /* As of the last reading of its mappings. */
    struct program program;
    uint64_t code_size, code_hash;
    uint64_t next_check; /* of them, with no sure sign of a change */
    bool has_strayed;    /* a walk has left them */
};

/* A thread. */
struct tracee {
    struct traced *traced;
    struct task_files files;
    uint64_t since;
    struct task_status status; /* these three are as last read */
    struct task_times times;
    struct task_stat stat;
    uint64_t busy_until;                /* the turn up to which it is looked at in each */
    uint64_t sleepy_until;              /* and up to which it counts as one that works in bursts */
    int64_t debt;                       /* CPU time that no sample stands for yet */
    int64_t unbooked;                   /* likewise, time spent waiting for a CPU */
    double caution;                     /* it is stopped this many times less often */
    uint32_t suspicion;                 /* counts down from a stop that was at a system call */
    uint32_t seated_stops, last_seated; /* how many more are to be made from its own CPU, and of how many */
    uint64_t checked_faults;            /* as of the last check of its mappings */
    uint64_t stack_top;
    bool has_odd_stack; /* one piece does not hold it */
    uint64_t first_system_ns, weight, weight_at_calls, slid;
    uint64_t wait, woken_at; /* the key of its pending wait, or 0; and when that was seen to be over */
    bool must_resample;
    struct own_clock *clock; /* of a thread of our own */
};

/* A stop under way. */
struct hold {
    struct stop stop;
    uint64_t since, weight;
    enum stop_state state;
    struct relay relay;
    int refusal;
    bool has_sample, is_on_our_cpu, is_relaying;
    bool is_dormant; /* other threads of its process may be stopped meanwhile */
};

/*
 * A thread that we let go on our own CPU may take it from us, and the scheduler would not think again before
 * that thread sleeps or a tick comes. We would miss the ends of its bursts. So this thread wakes, only to
 * sleep again.
 */
struct nudger {
    pthread_t thread;
    bool has_thread, is_wanted, is_set;
    atomic_bool must_quit;
    int timer, cpu;
};

/* One of ours that is in our session. */
struct ancestor {
    pid_t pid;
    clockid_t clock;
    uint64_t earlier_ns, later_ns; /* its CPU time as the last two turns began */
};

struct tracer {
    struct session_parts *parts;
    struct tracer_employer employer;
    struct host host;
    VECTOR(struct tracee *) tracees;
    struct table by_tid, processes, origins;
    VECTOR(struct hold) holds; /* those that are slow to come */
    size_t open_tracees, own_clocks;
    bool enabled, is_apart, is_prepared;
    int timer;
    uint64_t turn, slot, next_turn, enabled_at, noise;
    size_t idle_count;
    uint64_t longest_stop; /* in this turn */
    bool has_displaced;    /* in this turn: it has taken the CPU from a target */
    double missed_periods;
    struct nudger nudger;
    cpu_set_t allowed_cpus;
    int seat;  /* the CPU that the drain thread is bound to, or -1 */
    int seats; /* how many it takes turns on */
    struct task_files own_files;
    uint64_t slept_at; /* on the drain thread's CPU clock */
    uint64_t cpu_ns;
    pid_t launched;
    uint64_t launched_ns;  /* its CPU time with its children's, as last read */
    uint64_t launched_sum; /* that at each disabling, less that at each enabling */
    /* For finding new tasks. */
    int last_id_file;
    pid_t last_id, last_id_listed;
    int_list missed, listed;
    uint64_t missed_until; /* when no more of those are expected to appear */
    struct ancestor ancestors[MOST_ANCESTORS];
    size_t ancestor_count;
    struct table strangers; /* the parents of those that were judged not to be ours, since the last listing */
    struct capture capture;
};

static inline bool is_helper(const struct tracer *tracer)
{
    return tracer->employer.catch_up;
}

static inline uint64_t period_of(const struct tracer *tracer)
{
    const struct session_options *options = &tracer->parts->options;
    return options->event_count ? options->events[0].sample_period : 1001001;
}

/* family.c: which threads are sampled. */
struct tracee *family_find(const struct tracer *tracer, pid_t tid);
/* Unless it `is_new`, what it has done so far does not count. NULL with errno set. */
struct tracee *family_add(struct tracer *tracer, pid_t pid, pid_t tid, bool is_new);
void family_remove(struct tracer *tracer, size_t index);
/* From now on, what is not there yet is new. */
void family_begin(struct tracer *tracer);
/* True if any task has begun since the last call, ours or not. */
bool family_discover(struct tracer *tracer, bool is_thorough);
void family_free(struct tracer *tracer);

/* orphans.c: the descendants of a launched command whose parents have gone. */
void orphans_prepare(struct tracer *tracer);
void orphans_note_turn(struct tracer *tracer);
/* The process that a new one is to be taken for a child of, or NULL. */
const struct traced *orphans_find_parent(struct tracer *tracer, pid_t pid, const struct task_stat *stat);

/* look.c: one turn's look at one thread, which stands for so many periods. False if the thread is gone. */
bool look(struct tracer *tracer, struct tracee *tracee, double periods);
bool look_at_times(struct tracer *tracer, struct tracee *tracee);
/* From 0 up to 1. */
double chance(struct tracer *tracer);

/* space.c: keeps a process's mappings true, with no records of their changes. NULL if memory has run out. */
struct process *space_of(struct tracer *tracer, const struct tracee *tracee);
struct process *space_read(struct tracer *tracer, struct tracee *tracee);
/* Whether the thread's last status says that they are to be read. */
bool space_is_stale(struct tracer *tracer, const struct tracee *tracee);
/* Just after a sample, reads the thread's stat. False if the mappings may not have been those that we had. */
bool space_confirm(struct tracer *tracer, struct tracee *tracee);

/* samples.c: from a thread that stands still to the drain. */
void samples_take(struct tracer *tracer, struct tracee *tracee, const __u64 *regs, __u64 known);
/* Fills in what is the thread's. */
void samples_deliver(struct tracer *tracer, struct tracee *tracee, struct raw_sample *sample);
/* The same for CPU time, which brings with it the time that the thread has waited for a CPU. */
void samples_deliver_running(struct tracer *tracer, struct tracee *tracee, struct raw_sample *sample);
void samples_note_refusal(struct tracer *tracer, struct tracee *tracee);

/* seat.c: where and how the drain thread runs. */
void seat_prepare(struct tracer *tracer);
void seat_note_stop(struct tracee *tracee, bool is_at_call, bool is_on_our_cpu);
/* Before we may have to wait behind a thread on that CPU. A stop turns the nudges on as it lets go. */
void seat_prepare_nudges(struct tracer *tracer, int cpu);
void seat_nudge(struct tracer *tracer, bool is_on);
void seat_free(struct tracer *tracer);
/* Moves to where the next turn is best taken. */
void seat_choose(struct tracer *tracer);

/* running.c: threads that are on a CPU. */
void running_sample(struct tracer *tracer, struct tracee *tracee, uint64_t weight, bool is_on_our_cpu);
/* Serves the slow stops that have come. Returns when to look again; 0 if none is left. */
uint64_t running_poll(struct tracer *tracer);
void running_free(struct tracer *tracer);

/* waiting.c: those that are not. */
void waiting_update(struct tracer *tracer, struct tracee *tracee, bool is_running, uint64_t since);
void waiting_end(struct tracer *tracer, struct tracee *tracee);

/* own_threads.c: those of our own process. */
bool own_threads_open(struct tracer *tracer, struct tracee *tracee);
void own_threads_set(struct tracer *tracer);
void own_threads_read(struct tracer *tracer);
