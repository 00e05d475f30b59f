/* Which of its label scopes each of a script's own threads is in, over time. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/table.h"
#include "base/vector.h"

struct scope_change {
    uint64_t time;
    uint32_t tid, scope;
};

/* A zeroed one is ready. It has its own lock, so that a script never waits for a drain. */
struct scopes {
    pthread_mutex_t lock;
    VECTOR(struct scope_change) changes; /* in time order */
    size_t applied;
    atomic_bool has_news;
    struct table by_thread; /* the drain's own */
};

/* From now on the calling thread is in this scope; 0 for none. */
bool scopes_set(struct scopes *scopes, uint32_t scope);
/* A thread's scope at a time. Times must not go back by more than they do between CPUs. */
uint32_t scopes_at(struct scopes *scopes, uint32_t tid, uint64_t time);
void scopes_free(struct scopes *scopes);
