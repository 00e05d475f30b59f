#include "sampler/inspect/watcher.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"
#include "sampler/inspect/suspended.h"

#define SHORTEST_REST_NS (4 * NS_PER_MS)
#define REST_TO_WORK 4
#define REST_TO_SEARCH 30
#define SEARCH_WHILE_NONE_NS (20 * NS_PER_MS)
#define SEARCH_FOR_MORE_NS (500 * NS_PER_MS)
#define SHORTEST_TAIL_NS (20 * NS_PER_MS)
#define LONGEST_LOOK_NS (30 * NS_PER_SECOND)

struct watched {
    pid_t pid;
    uint64_t round; /* the last in which it was a target */
    struct found_heap wanted[MAX_VMS];
    size_t wanted_count;
    heap_list heaps;
    uint64_t next_search;
    struct suspended latest; /* what the last look found */
    uint64_t booked_until;
};

struct watcher {
    struct drain *drain;
    pthread_mutex_t *lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool enabled;
    uint64_t enabled_at;
    atomic_bool must_pause; /* it is not enabled, or is to quit */
    bool must_quit;
    /* The thread's own. */
    uint64_t round, noise;
    struct table by_pid;
    VECTOR(struct watched *) targets;
    struct suspended suspended;
    struct reader reader;
    struct pages pages;
};

static void watched_free(struct watched *watched)
{
    free(watched->heaps.items);
    free(watched->latest.words.items);
    free(watched);
}

static void note_target(struct watcher *self, const struct process *process)
{
    struct watched *watched = table_pointer(table_get(&self->by_pid, (uint64_t)process->pid));
    if (!watched) {
        if (!vector_reserve(&self->targets, self->targets.count + 1) ||
            !(watched = calloc(1, sizeof *watched)))
            return;
        watched->pid = process->pid;
        watched->booked_until = clock_ns(CLOCK_MONOTONIC);
        self->targets.items[self->targets.count++] = watched;
        if (!table_put(&self->by_pid, (uint64_t)process->pid, (uintptr_t)watched))
            return;
    }
    uint32_t newest = watched->wanted_count ? watched->wanted[watched->wanted_count - 1].vm : 0;
    watched->wanted_count = search_prepare(process, watched->wanted);
    if (watched->wanted_count && watched->wanted[watched->wanted_count - 1].vm != newest)
        watched->next_search = 0;
    watched->round = self->round;
}

/* The drain also knows processes that are no targets, but they have no samples. */
static void update_targets(struct watcher *self)
{
    size_t cursor = 0;
    self->round++;
    for (struct table_slot *slot; (slot = table_next(&self->drain->processes.by_pid, &cursor));) {
        const struct process *process = table_pointer(slot->value);
        if (process->has_samples && !process->is_gone && vms_of(process)->count)
            note_target(self, process);
    }
    for (size_t i = self->targets.count; i-- > 0;) {
        struct watched *watched = self->targets.items[i];
        if (watched->round == self->round)
            continue;
        self->targets.items[i] = self->targets.items[--self->targets.count];
        table_remove(&self->by_pid, (uint64_t)watched->pid);
        watched_free(watched);
    }
}

static void search(struct watcher *self, struct watched *watched)
{
    uint64_t used = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    pthread_mutex_unlock(self->lock);
    search_heaps(&self->pages, watched->wanted, watched->wanted_count, &self->must_pause, &watched->heaps);
    pthread_mutex_lock(self->lock);
    const struct process *process = processes_find(&self->drain->processes, watched->pid);
    uint32_t instance;
    for (size_t i = watched->heaps.count; i-- > 0;) {
        if (!process || !search_owner(process, &watched->heaps.items[i], &instance))
            watched->heaps.items[i] = watched->heaps.items[--watched->heaps.count];
    }
    used = clock_ns(CLOCK_THREAD_CPUTIME_ID) - used;
    watched->next_search = self->must_pause
                               ? 0
                               : clock_ns(CLOCK_MONOTONIC) + REST_TO_SEARCH * used * self->targets.count +
                                     (watched->heaps.count ? SEARCH_FOR_MORE_NS : SEARCH_WHILE_NONE_NS);
}

/* False if it did not get through. */
static bool walk(struct watcher *self, const struct found_heap *heap)
{
    struct graph graph = {&self->pages, clock_ns(CLOCK_MONOTONIC) + LONGEST_LOOK_NS, &self->must_pause,
                          .is_live = true};
    self->suspended.vm = heap->vm;
    pages_forget(&self->pages);
    heap->kind.reading->walk(&(struct heap_walk){&heap->kind, heap->address, &graph, .found = suspended_add,
                                                 .context = &self->suspended});
    graph_free(&graph);
    return !graph.has_given_up;
}

/* NULL if it is gone, or runs another program. */
static struct process *process_of(const struct watcher *self, const struct watched *watched)
{
    struct process *process = processes_find(&self->drain->processes, watched->pid);
    struct found_heap now[MAX_VMS];
    return process && search_prepare(process, now) && now[0].vm == watched->wanted[0].vm ? process : NULL;
}

static void book(struct watcher *self, struct watched *watched, uint64_t until)
{
    struct process *process = process_of(self, watched);
    if (until <= watched->booked_until)
        return;
    if (process)
        suspended_deliver(&watched->latest, self->drain, process, watched->booked_until,
                          until - watched->booked_until);
    watched->booked_until = until;
}

/* What a look finds stands for the time since the one before, which was chosen with no knowledge of it. */
static void look(struct watcher *self, struct watched *watched)
{
    struct session_counts *counts = &self->drain->counts;
    uint64_t enabled_at = self->enabled_at;
    self->reader = (struct reader){.pid = watched->pid};
    if (clock_ns(CLOCK_MONOTONIC) >= watched->next_search)
        search(self, watched);
    bool is_whole = true;
    suspended_empty(&self->suspended);
    pthread_mutex_unlock(self->lock);
    uint64_t began = clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < watched->heaps.count; i++)
        is_whole &= walk(self, &watched->heaps.items[i]);
    uint64_t lasted = clock_ns(CLOCK_MONOTONIC) - began;
    pthread_mutex_lock(self->lock);
    if (!is_whole || !self->enabled || self->enabled_at != enabled_at)
        return;
    struct suspended earlier = watched->latest;
    watched->latest = self->suspended;
    self->suspended = earlier;
    book(self, watched, began);
    counts->looks += watched->heaps.count != 0;
    counts->look_ns += lasted;
}

/* For a random time, so that no rhythm of a program's is in step with the looks. */
static void rest(struct watcher *self, uint64_t worked)
{
    uint64_t mean = SHORTEST_REST_NS + REST_TO_WORK * worked;
    self->noise = hash_mix(self->noise, worked);
    uint64_t until = clock_ns(CLOCK_MONOTONIC) + mean / 2 + self->noise % mean;
    pthread_cond_clockwait(
        &self->changed, self->lock, CLOCK_MONOTONIC,
        &(struct timespec){(time_t)(until / NS_PER_SECOND), (long)(until % NS_PER_SECOND)});
}

static void *watch(void *argument)
{
    struct watcher *self = argument;
    pthread_setname_np(pthread_self(), OWN_THREAD_NAME);
    pthread_mutex_lock(self->lock);
    while (!self->must_quit) {
        uint64_t used = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        if (!self->enabled) {
            pthread_cond_wait(&self->changed, self->lock);
            continue;
        }
        update_targets(self);
        for (size_t i = 0; i < self->targets.count && !self->must_pause; i++)
            look(self, self->targets.items[i]);
        used = clock_ns(CLOCK_THREAD_CPUTIME_ID) - used;
        self->drain->counts.drain_ns += used;
        if (!self->must_pause)
            rest(self, used);
    }
    pthread_mutex_unlock(self->lock);
    return NULL;
}

struct watcher *watcher_start(struct drain *drain, pthread_mutex_t *lock)
{
    struct watcher *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->drain = drain;
    self->lock = lock;
    self->pages.source = &self->reader;
    pthread_cond_init(&self->changed, NULL);
    int code = thread_start(&self->thread, watch, self);
    if (!code)
        return self;
    free(self);
    errno = code;
    return NULL;
}

void watcher_flush(struct watcher *self, uint64_t now)
{
    for (size_t i = 0; self->enabled && i < self->targets.count; i++) {
        struct watched *watched = self->targets.items[i];
        if (watched->latest.count && now > watched->booked_until + SHORTEST_TAIL_NS)
            book(self, watched, now);
    }
}

void watcher_enable(struct watcher *self, bool enabled)
{
    if (enabled == self->enabled)
        return;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    watcher_flush(self, now);
    for (size_t i = 0; i < self->targets.count; i++) {
        suspended_empty(&self->targets.items[i]->latest);
        self->targets.items[i]->booked_until = now;
    }
    self->enabled = enabled;
    self->enabled_at = now;
    self->must_pause = !enabled;
    pthread_cond_signal(&self->changed);
}

void watcher_stop(struct watcher *self)
{
    if (!self)
        return;
    pthread_mutex_lock(self->lock);
    self->must_pause = self->must_quit = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(self->lock);
    pthread_join(self->thread, NULL);
    for (size_t i = 0; i < self->targets.count; i++)
        watched_free(self->targets.items[i]);
    free(self->targets.items);
    free(self->suspended.words.items);
    table_clear(&self->by_pid);
    pthread_cond_destroy(&self->changed);
    free(self);
}
