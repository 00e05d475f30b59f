#include "sampler/inspect/inspect.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "runtime/registry.h"
#include "sampler/inspect/copy.h"
#include "sampler/inspect/suspended.h"
#include "sampler/inspect/threads.h"

#define ATTEMPTS 3
#define WALK_COST 8 /* for each byte, to that of a copy */
#define WARMED_COPY (16 << 20)
#define LONGEST_WALK_NS (20 * NS_PER_SECOND) /* for each GiB */
/* How long to try for a stop between two changes: a table of millions takes that long to grow. */
#define PATIENCE_NS (2 * NS_PER_SECOND)
#define PATIENCE_OF_DUMP_NS (200 * NS_PER_MS)

struct inspector {
    struct inspection *result;
    struct host host;
    struct still still;
    struct thread_looks looks;
    struct reader live;
    heap_list heaps;
    uint64_t heap_bytes;
    struct memory_copy copy;
    struct suspended suspended;
    uint64_t patience;
    bool has_searched, has_run, is_out_of_memory;
    struct pages pages;
};

static void drop_reports(struct inspection *inspection)
{
    while (inspection->heaps.count)
        paths_clear(&inspection->heaps.items[--inspection->heaps.count].paths);
}

static void walk_heap(struct inspector *self, const struct found_heap *heap, const address_ranges *stacks,
                      uint64_t deadline)
{
    struct inspection *result = self->result;
    struct heap_report report = {0};
    const struct vm *vm = search_owner(self->looks.process, heap, &report.instance);
    struct graph graph = {.pages = &self->pages, .deadline = deadline};
    struct heap_walk walk = {&heap->kind,
                             heap->address,
                             &graph,
                             result->wants_paths ? &report.paths : NULL,
                             result->wants_coroutines ? suspended_add : NULL,
                             &self->suspended,
                             stacks,
                             {0}};
    self->suspended.vm = heap->vm;
    if (vm && heap->kind.reading->walk(&walk)) {
        report.runtime = vm->file->runtime;
        report.totals = walk.totals;
        report.is_cut = graph.has_given_up;
        self->is_out_of_memory |= graph.is_out_of_memory || report.paths.is_out_of_memory;
        if (!vector_push(&result->heaps, report)) {
            self->is_out_of_memory = true;
            paths_clear(&report.paths);
        }
    }
    graph_free(&graph);
}

static void walk_heaps(struct inspector *self, struct reader *source)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + LONGEST_WALK_NS * (1 + (self->heap_bytes >> 30));
    address_ranges stacks = {0};
    for (size_t i = 0; i < self->still.threads.count; i++)
        self->is_out_of_memory |= !vector_push(&stacks, self->still.threads.items[i].stack);
    drop_reports(self->result);
    suspended_empty(&self->suspended);
    self->pages.source = source;
    pages_forget(&self->pages);
    for (size_t i = 0; i < self->heaps.count; i++)
        walk_heap(self, &self->heaps.items[i], &stacks, deadline);
    self->pages.source = &self->live;
    free(stacks.items);
}

/* Where the heaps are a small part of the process, walking them during the stop is quicker than copying it
 * all. */
static void find_heaps(struct inspector *self)
{
    struct found_heap wanted[MAX_VMS];
    size_t count = search_prepare(self->looks.process, wanted);
    uint64_t written = search_heaps(&self->pages, wanted, count, NULL, &self->heaps);
    for (size_t i = 0; i < self->heaps.count; i++) {
        const struct found_heap *heap = &self->heaps.items[i];
        self->heap_bytes += heap->kind.reading->size(&heap->kind, &self->pages, heap->address);
    }
    self->heap_bytes = self->heap_bytes < 4 * written ? self->heap_bytes : 4 * written;
    /* Our own process would copy its copy. */
    if (written < WALK_COST * self->heap_bytes && self->result->pid != self->host.pid &&
        copy_open(&self->copy, &self->live, written) && written > WARMED_COPY && still_survey(&self->still) &&
        !copy_take(&self->copy))
        copy_close(&self->copy);
}

static void hold_between_changes(struct inspector *self)
{
    uint64_t began = clock_ns(CLOCK_MONOTONIC);
    for (;;) {
        still_hold(&self->still);
        self->result->is_midway = !threads_look_at_held(&self->looks) && self->heaps.count;
        uint64_t spent = clock_ns(CLOCK_MONOTONIC) - began;
        if (!self->result->is_midway || spent > self->patience)
            return;
        still_release(&self->still);
        usleep((useconds_t)(500 + spent / 1000 / 16));
    }
}

/* True if all stood still. */
static bool attempt(struct inspector *self)
{
    threads_look_at_sleepers(&self->looks);
    hold_between_changes(self);
    if (self->copy.fd >= 0 && !copy_take(&self->copy))
        copy_close(&self->copy);
    if (self->copy.fd < 0)
        walk_heaps(self, &self->live);
    self->result->has_changed = self->heaps.count && still_survey(&self->still);
    still_release(&self->still);
    return !self->result->has_changed && (!self->result->wants_threads || threads_are_seen(&self->looks));
}

static void run(struct inspector *self)
{
    struct inspection *result = self->result;
    self->has_run = true;
    still_survey(&self->still);
    if ((result->wants_coroutines || result->wants_paths) && !self->has_searched)
        find_heaps(self);
    self->has_searched = true;
    for (int i = 0; i < ATTEMPTS && !attempt(self); i++) {
        /* Another of a pool's threads may wake each time. */
        for (size_t at = 0; result->has_changed && at < self->still.threads.count; at++)
            self->still.threads.items[at].is_restless |= still_is_harmless(&self->still.threads.items[at]);
    }
    threads_finish(&self->looks);
}

static int run_apart(void *argument)
{
    struct inspector *self = argument;
    struct error ignored;
    if (stop_check_thread(self->result->pid, live_thread(self->result->pid), false, &ignored) == 0)
        run(self);
    return 0;
}

/* The end of this thread lets go of whatever it still traces. */
static void *tracing_thread(void *argument)
{
    struct inspector *self = argument;
    struct task_stat stat;
    pthread_setname_np(pthread_self(), OWN_THREAD_NAME);
    bool is_our_child = task_read_stat_of(self->result->pid, &stat) && stat.parent == self->host.pid;
    if ((host_heeds_sigchld(&self->host) || is_our_child) && self->result->pid != self->host.pid)
        host_run_apart(&self->host, run_apart, self);
    self->still.is_our_child = is_our_child;
    if (!self->has_run)
        run(self);
    return NULL;
}

static int take_snapshot(struct inspector *self, uint64_t patience, struct error *error)
{
    pthread_t thread;
    self->patience = patience;
    self->has_run = false;
    if ((errno = thread_start(&thread, tracing_thread, self)))
        return error_errno(error, "cannot start a thread");
    pthread_join(thread, NULL);
    if (self->copy.fd >= 0) {
        struct reader copied = copy_reader(&self->copy);
        walk_heaps(self, &copied);
    }
    return 0;
}

/*
 * Even the interpreter writes a value and its type in two steps, and a stop between them looks like damage.
 * Real damage is still there at a second stop.
 */
static int take_heaps(struct inspector *self, struct error *error)
{
    int result = take_snapshot(self, PATIENCE_NS, error);
    bool may_be_torn = false;
    for (size_t i = 0; i < self->result->heaps.count; i++) {
        const struct heap_report *report = &self->result->heaps.items[i];
        may_be_torn |= report->totals.faults && !report->is_cut;
    }
    if (result < 0 || !may_be_torn || !self->still.stops || !live_thread(self->result->pid))
        return result;
    return take_snapshot(self, PATIENCE_NS, error);
}

/*
 * Waiting for a stop between two changes would show threads in the interpreter more often than they are. So
 * the first stop stands, unless such a one finds more coroutines than can have been running at the first.
 */
static int take_dump(struct inspector *self, struct error *error)
{
    int result = take_snapshot(self, 0, error);
    if (result < 0 || !self->result->is_midway)
        return result;
    struct suspended first = self->suspended;
    size_t held = 0;
    self->suspended = (struct suspended){0};
    for (size_t i = 0; i < self->still.threads.count; i++) {
        self->still.threads.items[i].earlier_sight = self->still.threads.items[i].sight;
        held += self->still.threads.items[i].is_restless;
    }
    result = take_snapshot(self, PATIENCE_OF_DUMP_NS, error);
    if (self->suspended.count > first.count + held) {
        free(first.words.items);
        return result;
    }
    free(self->suspended.words.items);
    self->suspended = first;
    for (size_t i = 0; i < self->still.threads.count; i++)
        self->still.threads.items[i].sight = self->still.threads.items[i].earlier_sight;
    return result;
}

static const char *find_problem(const struct process *process)
{
    for (size_t i = 0; i < process->mappings.count; i++) {
        const struct findings *findings = findings_of(process->mappings.items[i].image);
        for (size_t runtime = 0; findings && findings->is_known && runtime < runtime_count; runtime++) {
            if (findings->files[runtime] && findings->files[runtime]->problem)
                return findings->files[runtime]->problem;
        }
    }
    return NULL;
}

static int finish(struct inspector *self, struct error *error)
{
    struct inspection *result = self->result;
    if (result->wants_threads)
        threads_deliver(&self->looks);
    suspended_deliver(&self->suspended, self->looks.drain, self->looks.process, clock_ns(CLOCK_MONOTONIC), 1);
    const struct process_vms *all = vms_of(self->looks.process);
    for (size_t i = 0; i < all->count; i++)
        result->vm_count += all->vms[i].file->runtime->heaps != NULL;
    result->problem = find_problem(self->looks.process);
    result->stops = self->still.stops;
    result->stopped_ns = self->still.stopped_ns;
    result->cut_short = self->still.cut_short;
    if (self->is_out_of_memory || self->looks.is_out_of_memory)
        return error_no_memory(error);
    bool is_whole = self->copy.fd >= 0 && result->wants_paths; /* names of frames are read from the process */
    return is_whole || live_thread(result->pid)
               ? 0
               : error_set(error, ESRCH, "process %d has exited", result->pid);
}

int inspect(struct inspection *inspection, struct drain *drain, struct error *error)
{
    struct process *process = processes_find(&drain->processes, inspection->pid);
    if (!process)
        return error_set(error, ESRCH, "process %d has exited", inspection->pid);
    struct inspector *self = calloc(1, sizeof *self);
    if (!self)
        return error_no_memory(error);
    self->result = inspection;
    self->still = (struct still){.pid = inspection->pid, .host = &self->host};
    self->looks.drain = drain;
    self->looks.process = process;
    self->looks.still = &self->still;
    self->live = (struct reader){.pid = inspection->pid};
    self->pages.source = &self->live;
    self->copy.fd = -1;
    pages_forget(&self->pages);
    host_init(&self->host);
    int result = inspection->wants_paths ? take_heaps(self, error) : take_dump(self, error);
    if (result == 0)
        result = finish(self, error);
    threads_free(&self->looks);
    host_free(&self->host);
    still_free(&self->still);
    copy_close(&self->copy);
    free(self->heaps.items);
    free(self->suspended.words.items);
    free(self);
    return result;
}

void inspection_free(struct inspection *inspection)
{
    drop_reports(inspection);
    free(inspection->heaps.items);
    *inspection = (struct inspection){0};
}
