/* The tags that a script gives to stretches of its own threads' work. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/table.h"
#include "base/vector.h"

struct mark {
    uint64_t time;
    uint32_t tid, tag;
};

/* A zeroed one is ready. It has its own lock, so that marking never waits for a drain. */
struct marks {
    pthread_mutex_t lock;
    VECTOR(struct mark) pending; /* in time order */
    size_t applied;
    atomic_bool any_pending;
    struct table tags; /* by thread; the drain's own */
};

/* From now on the calling thread has this tag; 0 for none. */
bool marks_add(struct marks *marks, uint32_t tag);
/* A thread's tag at a time. Times must not go back by more than they do between CPUs. */
uint32_t marks_tag(struct marks *marks, uint32_t tid, uint64_t time);
void marks_free(struct marks *marks);
