/* No record tells of a fork. Ids are given out in order, so the new ones are those past the last that was
 * seen. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "process/snapshot.h"
#include "process/tasks.h"
#include "sampler/ptrace/parts.h"

#define MAX_NEW_IDS 1024 /* between two turns; past that, listing /proc is cheaper */
#define NEW_TURNS 16
#define MOST_FORKS 4 /* that are taken to be under way */
#define LONGEST_FORK_NS (50 * NS_PER_MS)

struct tracee *family_find(const struct tracer *tracer, pid_t tid)
{
    return table_pointer(table_get(&tracer->by_tid, (uint64_t)tid));
}

static struct traced *find_process(const struct tracer *tracer, pid_t pid)
{
    return table_pointer(table_get(&tracer->processes, (uint64_t)pid));
}

static struct traced *get_process(struct tracer *tracer, pid_t pid, const struct task_stat *stat)
{
    struct traced *traced = find_process(tracer, pid);
    if (traced || !(traced = malloc(sizeof *traced)))
        return traced;
    *traced = (struct traced){pid, stat->parent, stat->group, table_get(&tracer->origins, (uint64_t)pid),
                              .program = stat->program};
    if (table_put(&tracer->processes, (uint64_t)pid, (uintptr_t)traced))
        return traced;
    free(traced);
    return NULL;
}

struct tracee *family_add(struct tracer *tracer, pid_t pid, pid_t tid, bool is_new)
{
    struct tracee *tracee = family_find(tracer, tid);
    if (tracee || !vector_reserve(&tracer->tracees, tracer->tracees.count + 1) ||
        !(tracee = malloc(sizeof *tracee)))
        return tracee;
    *tracee = (struct tracee){.files = task_files_of(pid, tid),
                              .since = clock_ns(CLOCK_MONOTONIC),
                              .busy_until = is_new ? tracer->turn + NEW_TURNS : 0,
                              .caution = 1};
    if (task_read_stat(&tracee->files, &tracee->stat) &&
        (is_new || task_read_times(&tracee->files, &tracee->times)) &&
        table_put(&tracer->by_tid, (uint64_t)tid, (uintptr_t)tracee) &&
        (tracee->traced = get_process(tracer, pid, &tracee->stat))) {
        tracee->first_system_ns = tracee->stat.system_ns;
        tracee->traced->threads++;
        return tracer->tracees.items[tracer->tracees.count++] = tracee;
    }
    table_remove(&tracer->by_tid, (uint64_t)tid);
    free(tracee);
    return NULL;
}

void family_remove(struct tracer *tracer, size_t index)
{
    struct tracee *tracee = tracer->tracees.items[index];
    struct traced *traced = tracee->traced;
    if (!is_helper(tracer))
        processes_exit(&tracer->parts->drain.processes, traced->pid, tracee->files.tid,
                       clock_ns(CLOCK_MONOTONIC));
    tracer->tracees.items[index] = tracer->tracees.items[--tracer->tracees.count];
    tracer->open_tracees -= tracee->files.stay_open;
    tracer->own_clocks -= tracee->clock != NULL;
    table_remove(&tracer->by_tid, (uint64_t)tracee->files.tid);
    own_clock_close(tracee->clock);
    task_files_close(&tracee->files);
    free(tracee);
    if (--traced->threads == 0) {
        table_remove(&tracer->processes, (uint64_t)traced->pid);
        free(traced);
    }
}

static void add_threads(struct tracer *tracer, pid_t pid)
{
    char path[64];
    int_list tids = {0};
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    file_list_ids(path, &tids);
    for (size_t i = 0; i < tids.count; i++) {
        if (tids.items[i] != tracer->parts->drain_tid)
            family_add(tracer, pid, tids.items[i], true);
    }
    free(tids.items);
}

static void add_child(struct tracer *tracer, const struct traced *parent, pid_t pid)
{
    struct drain *drain = &tracer->parts->drain;
    struct tracee *tracee = family_add(tracer, pid, pid, true);
    if (!tracee) {
        drain->counts.untracked += errno != ENOENT && errno != ESRCH;
        return;
    }
    tracee->traced->follows = true;
    tracee->traced->origin = ORIGIN_FOLLOWED;
    struct tracee *forker = tracee->stat.has_yet_to_exec ? family_find(tracer, parent->pid) : NULL;
    struct task_status status;
    if (forker && task_read_status(&forker->files, &status) && status.code_size != parent->code_size &&
        status.code_size) {
        forker->status.code_size = status.code_size;
        space_read(tracer, forker);
    }
    const struct process *known = processes_find(&drain->processes, parent->pid);
    if (known && !known->awaits_exec && tracee->stat.has_yet_to_exec &&
        tracee->stat.program.stack == parent->program.stack) {
        processes_fork(&drain->processes, parent->pid, parent->pid, pid, pid);
        changes_inherit(drain, parent->pid, pid, tracee->since);
    } else if (processes_add(&drain->processes, pid)) {
        processes_find(&drain->processes, pid)->parent = parent->pid;
    }
}

/* False if there is no such task, perhaps because its fork is not over. */
static bool examine(struct tracer *tracer, pid_t id)
{
    struct task_files files = task_files_of(id, id);
    struct task_stat stat;
    if (family_find(tracer, id))
        return true;
    if (!task_read_stat(&files, &stat))
        return false;
    if (stat.state == 'Z' || !strcmp(stat.comm, OWN_THREAD_NAME))
        return true;
    const struct traced *creator = find_process(tracer, stat.is_thread ? process_of_thread(id) : stat.parent);
    if (!creator && !stat.is_thread)
        creator = orphans_find_parent(tracer, id, &stat);
    if (creator && creator->follows && stat.is_thread)
        family_add(tracer, creator->pid, id, true);
    else if (creator && !stat.exit_signal) /* as LeakSanitizer's, which fails if it cannot have each thread */
        find_process(tracer, creator->pid)->watcher = id;
    else if (creator && creator->follows)
        add_child(tracer, creator, id);
    return true;
}

static pid_t read_last_id(struct tracer *tracer)
{
    char text[128] = "";
    const char *last = pread(tracer->last_id_file, text, sizeof text - 1, 0) > 0 ? strrchr(text, ' ') : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

static int compare_ids(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

/* For when ids have wrapped around, or a sandbox does not tell the last. /proc lists them in order. */
static void examine_all(struct tracer *tracer)
{
    int_list before = tracer->listed, now = {0};
    if (!file_list_ids("/proc", &now)) {
        free(now.items);
        return;
    }
    for (size_t known = SIZE_MAX;
         known != tracer->processes.count;) { /* a child may come before its parent */
        known = tracer->processes.count;
        for (const int *id = now.items; id < now.items + now.count; id++) {
            if (before.count && !bsearch(id, before.items, before.count, sizeof *id, compare_ids))
                examine(tracer, *id);
        }
    }
    for (const int *id = now.items; id < now.items + now.count; id++) {
        const struct traced *traced = find_process(tracer, *id);
        if (traced && traced->follows)
            add_threads(tracer, *id);
    }
    free(before.items);
    tracer->listed = now;
}

void family_begin(struct tracer *tracer)
{
    if (tracer->last_id_file < 0)
        tracer->last_id_file = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    /* To list them all for each of a thousand targets would take seconds. */
    if (!tracer->last_id_listed || read_last_id(tracer) != tracer->last_id_listed)
        family_discover(tracer, true);
}

static void examine_new(struct tracer *tracer, pid_t id)
{
    if (!examine(tracer, id) && vector_push(&tracer->missed, id))
        tracer->missed_until = clock_ns(CLOCK_MONOTONIC) + LONGEST_FORK_NS;
}

/* A fork can lose its CPU, to us above all, when it has an id and no task yet. Most such ids have ended. */
static void examine_missed(struct tracer *tracer)
{
    int_list *missed = &tracer->missed;
    size_t kept = 0;
    for (size_t i = 0; i < missed->count; i++) {
        if (!examine(tracer, missed->items[i]) && missed->count - i <= MOST_FORKS &&
            clock_ns(CLOCK_MONOTONIC) < tracer->missed_until)
            missed->items[kept++] = missed->items[i];
    }
    missed->count = kept;
}

bool family_discover(struct tracer *tracer, bool is_thorough)
{
    pid_t seen = tracer->last_id, last = tracer->last_id = read_last_id(tracer);
    examine_missed(tracer);
    if (is_thorough || last < seen || last - seen > MAX_NEW_IDS) {
        examine_all(tracer);
        tracer->last_id_listed = last;
        table_clear(&tracer->strangers);
        /* The last may be in the middle of its fork, or have an id that was listed before. */
        if (last != seen && seen)
            examine_new(tracer, last);
        return true;
    }
    for (pid_t id = seen + 1; id <= last; id++)
        examine_new(tracer, id);
    return last != seen;
}

void family_free(struct tracer *tracer)
{
    while (tracer->tracees.count)
        family_remove(tracer, 0);
    free(tracer->tracees.items);
    free(tracer->missed.items);
    free(tracer->listed.items);
    table_clear(&tracer->by_tid);
    table_clear(&tracer->processes);
    table_clear(&tracer->origins);
    table_clear(&tracer->strangers);
    file_close(&tracer->last_id_file);
}
