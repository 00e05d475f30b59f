/*
 * Samples the suspended coroutines of a session's targets, which it never stops. A look goes through a whole
 * heap, so it is made by a thread of its own, which rests several times as long as it has worked.
 */
#pragma once

#include <pthread.h>

#include "sampler/drain.h"

struct watcher;

/* The lock is the session's. NULL with errno set. */
struct watcher *watcher_start(struct drain *drain, pthread_mutex_t *lock);
/* With the lock. */
void watcher_enable(struct watcher *watcher, bool enabled);
/* With it too. Has the last look stand for the time since. */
void watcher_flush(struct watcher *watcher, uint64_t now);
/* Without it. Takes NULL too. */
void watcher_stop(struct watcher *watcher);
