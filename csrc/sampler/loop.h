/* The inside of a session, and the drain thread's loop over it. */
#pragma once

#include <semaphore.h>

#include "sampler/inspect/watcher.h"
#include "sampler/targets.h"

struct session {
    struct session_parts parts;
    struct backend *backend;
    struct targets targets;
    pthread_mutex_t lock; /* over all of the above, and the next two lines */
    bool enabled, has_new_vms;
    uint64_t next_maintenance, rate_set_at, samples_seen;

    /* The drain thread's own. */
    struct {
        uint64_t changes, novelties; /* at the last look */
        uint64_t changes_at_novelty, changed_at;
        bool holds; /* records of mappings and tasks do not wake the thread */
    } routine;

    struct watcher *watcher; /* of coroutines; may be NULL */
    pthread_t thread;
    bool has_thread;
    sem_t started;
    int ready; /* an eventfd, from the drain thread */
    atomic_bool must_quit, ended, announced, has_files;
};

int loop_start(struct session *session, struct error *error);
/* With the lock: drains what has arrived, and returns the time up to which that was. */
uint64_t loop_catch_up(struct session *session);
