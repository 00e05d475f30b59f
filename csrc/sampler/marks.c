#include "sampler/marks.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

bool marks_add(struct marks *marks, uint32_t tag)
{
    uint32_t tid = (uint32_t)gettid();
    pthread_mutex_lock(&marks->lock);
    if (marks->applied > marks->pending.count / 2) {
        marks->pending.count -= marks->applied;
        memmove(marks->pending.items, marks->pending.items + marks->applied,
                marks->pending.count * sizeof(struct mark));
        marks->applied = 0;
    }
    marks->any_pending = true;
    bool kept = vector_push(&marks->pending, (struct mark){clock_ns(CLOCK_MONOTONIC), tid, tag});
    pthread_mutex_unlock(&marks->lock);
    return kept;
}

uint32_t marks_tag(struct marks *marks, uint32_t tid, uint64_t time)
{
    if (marks->any_pending) {
        pthread_mutex_lock(&marks->lock);
        while (marks->applied < marks->pending.count && marks->pending.items[marks->applied].time <= time) {
            const struct mark *mark = &marks->pending.items[marks->applied++];
            if (mark->tag)
                table_put(&marks->tags, mark->tid, mark->tag);
            else
                table_remove(&marks->tags, mark->tid);
        }
        marks->any_pending = marks->applied < marks->pending.count;
        pthread_mutex_unlock(&marks->lock);
    }
    return (uint32_t)table_get(&marks->tags, tid);
}

void marks_free(struct marks *marks)
{
    free(marks->pending.items);
    table_clear(&marks->tags);
}
