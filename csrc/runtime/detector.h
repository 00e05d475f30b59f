/* The thread that searches files for VMs, so that a large one never holds the samples up. */
#pragma once

#include "runtime/findings.h"

/* Zeroed, it searches nothing. Its functions are called on its own thread. */
struct detector {
    void *context;
    /* Gets ready to walk a runtime that has been found. False if it is to be asked again. May be NULL. */
    bool (*prepare)(void *context, size_t runtime);
    int wake; /* an eventfd, written to with each piece of news */

    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock; /* over the next four */
    pthread_cond_t changed;
    VECTOR(struct image *) queue;
    size_t done; /* of the queue */
    bool must_quit;
    atomic_uint unprepared; /* a bit for each runtime that is wanted and not ready */
    bool must_retry;
    atomic_bool has_news; /* a VM has been found, or its runtime is ready */
    _Atomic uint64_t cpu_ns;
};

/* Returns 0, or an errno. */
int detector_start(struct detector *detector);
/* Drops what is left to do. */
void detector_stop(struct detector *detector);
/* The image has findings. */
void detector_add(struct detector *detector, struct image *image);
/* Tries once more to prepare what could not be. */
void detector_retry(struct detector *detector);
/* Returns when all that was added is searched and prepared, or the time is up. */
void detector_wait(struct detector *detector, uint64_t longest_ns);
bool detector_is_busy(struct detector *detector);
