/* Which label scope each of a script's own threads and coroutines is in, over time. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/table.h"
#include "base/vector.h"

#define MAX_SCOPED_COROUTINES 32 /* in one sample */

struct scope_change {
    uint64_t time, owner;
    uint32_t scope;
};

/* A zeroed one is ready. It has its own lock, so that a script never waits for a drain. */
struct scopes {
    pthread_mutex_t lock;
    VECTOR(struct scope_change) changes; /* in time order */
    size_t applied;
    atomic_bool has_news;
    struct table by_owner; /* the drain's own */
};

/* From now on the calling thread is in this scope, whichever coroutine it runs; 0 for none. */
bool scopes_set(struct scopes *scopes, uint32_t scope);
/*
 * From now on a coroutine is in this scope. The calling thread's samples that do not tell their coroutines
 * are in `presumed`, until one that does tell has none with a scope.
 */
bool scopes_set_coroutine(struct scopes *scopes, uint64_t coroutine, uint32_t scope, uint32_t presumed);
/* A thread's scope at a time. Times must not go back by more than they do between CPUs. */
uint32_t scopes_at(struct scopes *scopes, uint32_t tid, uint64_t time);
/*
 * The further scopes of the sample that scopes_at was last asked about, outermost first, given its coroutines
 * from the innermost; an address of 0 is one that is not known. Returns how many there are.
 */
size_t scopes_of_coroutines(struct scopes *scopes, uint32_t tid, const uint64_t *coroutines, size_t count,
                            uint32_t found[MAX_SCOPED_COROUTINES]);
void scopes_free(struct scopes *scopes);
