/*
 * Keeps a whole process still. A stop can put off a sleeper's timeout, so only the threads that have lately
 * run are stopped, and the kernel's counts show afterwards whether any other has. All calls are made by one
 * thread.
 */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "sampler/ptrace/host.h"
#include "stop/repair.h"

struct still_thread {
    struct task_files files;
    struct task_status status; /* as of before any stop */
    bool is_restless, is_gone;
    enum stop_state state;
    struct stop stop;
    struct relay relay;
    bool is_relaying;
    /* For the user. */
    size_t sight, earlier_sight; /* 0 for none */
    struct address_range stack;
};

/* Zeroed, with the fields before the gap set, it is ready. */
struct still {
    pid_t pid;
    struct host *host;
    bool is_our_child;

    VECTOR(struct still_thread) threads;
    struct table by_tid;
    uint64_t since; /* 0 unless a thread is held */
    uint64_t stops, stopped_ns, cut_short;
};

/* Notes which threads have run since the last call, or run now. True if any has that is not held. */
bool still_survey(struct still *still);
/* Whether one that is not held has run since the last survey. */
bool still_has_moved(struct still_thread *thread);
/* Whether a sleeper's call would go on after a stop just as it was. */
bool still_is_harmless(struct still_thread *thread);
/* Stops the restless ones. */
void still_hold(struct still *still);
void still_release(struct still *still);
void still_free(struct still *still);
