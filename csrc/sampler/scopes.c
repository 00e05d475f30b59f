#include "sampler/scopes.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

bool scopes_set(struct scopes *scopes, uint32_t scope)
{
    uint32_t tid = (uint32_t)gettid();
    pthread_mutex_lock(&scopes->lock);
    if (scopes->applied > scopes->changes.count / 2) {
        scopes->changes.count -= scopes->applied;
        memmove(scopes->changes.items, scopes->changes.items + scopes->applied,
                scopes->changes.count * sizeof(struct scope_change));
        scopes->applied = 0;
    }
    scopes->has_news = true;
    bool kept = vector_push(&scopes->changes, (struct scope_change){clock_ns(CLOCK_MONOTONIC), tid, scope});
    pthread_mutex_unlock(&scopes->lock);
    return kept;
}

uint32_t scopes_at(struct scopes *scopes, uint32_t tid, uint64_t time)
{
    if (scopes->has_news) {
        pthread_mutex_lock(&scopes->lock);
        while (scopes->applied < scopes->changes.count &&
               scopes->changes.items[scopes->applied].time <= time) {
            const struct scope_change *change = &scopes->changes.items[scopes->applied++];
            if (change->scope)
                table_put(&scopes->by_thread, change->tid, change->scope);
            else
                table_remove(&scopes->by_thread, change->tid);
        }
        scopes->has_news = scopes->applied < scopes->changes.count;
        pthread_mutex_unlock(&scopes->lock);
    }
    return (uint32_t)table_get(&scopes->by_thread, tid);
}

void scopes_free(struct scopes *scopes)
{
    free(scopes->changes.items);
    table_clear(&scopes->by_thread);
}
