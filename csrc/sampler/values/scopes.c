#include "sampler/values/scopes.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

/* An owner is a coroutine's address, or a thread's id with one of these. */
#define THREAD (1ULL << 63)
#define PRESUMED (1ULL << 62)

static bool add_change(struct scopes *scopes, uint64_t owner, uint32_t scope)
{
    pthread_mutex_lock(&scopes->lock);
    if (scopes->applied > scopes->changes.count / 2) {
        scopes->changes.count -= scopes->applied;
        memmove(scopes->changes.items, scopes->changes.items + scopes->applied,
                scopes->changes.count * sizeof(struct scope_change));
        scopes->applied = 0;
    }
    scopes->has_news = true;
    bool kept = vector_push(&scopes->changes, (struct scope_change){clock_ns(CLOCK_MONOTONIC), owner, scope});
    pthread_mutex_unlock(&scopes->lock);
    return kept;
}

bool scopes_set(struct scopes *scopes, uint32_t scope)
{
    return add_change(scopes, THREAD | (uint32_t)gettid(), scope);
}

bool scopes_set_coroutine(struct scopes *scopes, uint64_t coroutine, uint32_t scope, uint32_t presumed)
{
    return add_change(scopes, coroutine, scope) &&
           add_change(scopes, PRESUMED | (uint32_t)gettid(), presumed);
}

uint32_t scopes_at(struct scopes *scopes, uint32_t tid, uint64_t time)
{
    if (scopes->has_news) {
        pthread_mutex_lock(&scopes->lock);
        while (scopes->applied < scopes->changes.count &&
               scopes->changes.items[scopes->applied].time <= time) {
            const struct scope_change *change = &scopes->changes.items[scopes->applied++];
            if (change->scope)
                table_put(&scopes->by_owner, change->owner, change->scope);
            else
                table_remove(&scopes->by_owner, change->owner);
        }
        scopes->has_news = scopes->applied < scopes->changes.count;
        pthread_mutex_unlock(&scopes->lock);
    }
    return (uint32_t)table_get(&scopes->by_owner, THREAD | tid);
}

size_t scopes_of_coroutines(struct scopes *scopes, uint32_t tid, const uint64_t *coroutines, size_t count,
                            uint32_t found[MAX_SCOPED_COROUTINES])
{
    if (!count || !coroutines[0]) {
        found[0] = (uint32_t)table_get(&scopes->by_owner, PRESUMED | tid);
        return found[0] != 0;
    }
    size_t kept = 0;
    while (count-- > 0) {
        found[kept] = (uint32_t)table_get(&scopes->by_owner, coroutines[count]);
        kept += found[kept] != 0;
    }
    if (!kept)
        table_remove(&scopes->by_owner, PRESUMED | tid);
    return kept;
}

void scopes_free(struct scopes *scopes)
{
    free(scopes->changes.items);
    table_clear(&scopes->by_owner);
}
