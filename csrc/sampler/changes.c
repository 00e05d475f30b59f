#include "sampler/changes.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/cursor.h"
#include "process/snapshot.h"
#include "process/task_files.h"
#include "process/tasks.h"
#include "symbolize/jit.h"

#define TRAILER_SIZE 8 /* the time */
#define MAX_LOOK_AHEAD 64
#define MAX_LOOKS_FOR_HEAP 64
#define MAX_PENDING (1 << 18)

void changes_share_rings(struct perf_event_attr *attr)
{
    event_use_clock(attr);
    attr->sample_id_all = 1;
    attr->sample_type |= PERF_SAMPLE_TIME;
}

int changes_open(struct changes *changes, struct drain *drain, const int_list *cpus, pid_t owner, int epoll,
                 struct error *error)
{
    struct perf_event_attr attr = event_dummy();
    changes_share_rings(&attr);
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
    attr.mmap_data = drain->processes.keeps_regions;
    attr.ksymbol = drain->options->kernel_stacks;
    attr.inherit = 1; /* even a thread that is not sampled changes the address space of those that are */
    changes->drain = drain;
    changes->events = (struct event_set){.attr = attr, .cpus = cpus, .rings = &changes->rings};
    /* Without privileges, locked memory is better spent on samples. */
    size_t size = drain->options->backend == BACKEND_BPF ? 256 << 10 : 64 << 10,
           page = (size_t)sysconf(_SC_PAGESIZE);
    for (;; size /= 2) {
        if (cpu_rings_open(&changes->rings, cpus, owner, size, true, epoll, error) == 0)
            return 0;
        cpu_rings_close(&changes->rings);
        if (error->code != EAGAIN || size <= page)
            return -1;
    }
}

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time)
                              : (a->order > b->order) - (a->order < b->order);
}

static void note_kernel_code(struct kernel_log *log, const struct perf_event_header *record)
{
    struct cursor in = cursor_over(record, record->size);
    cursor_take(&in, sizeof *record);
    uint64_t start = cursor_unsigned(&in, 8), size = cursor_unsigned(&in, 4);
    cursor_take(&in, 2); /* its type */
    bool is_gone = cursor_unsigned(&in, 2) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    if (!is_gone && memchr(in.at, 0, (size_t)(in.end - in.at)))
        kernel_log_add(log, start, (uint32_t)size, (const char *)in.at);
}

static void keep(struct changes *changes, const struct perf_event_header *record)
{
    struct session_counts *counts = &changes->drain->counts;
    const __u64 *words = (const __u64 *)record;
    if (record->type == PERF_RECORD_THROTTLE) {
        counts->throttles++;
    } else if (record->type == PERF_RECORD_KSYMBOL) {
        note_kernel_code(changes->drain->kernel_log, record);
    } else if (record->type == PERF_RECORD_LOST && record->size >= 24) {
        counts->lost_changes += words[2];
        changes->must_rescan = changes->has_lost = true;
    } else if (record->size >= sizeof *record + TRAILER_SIZE) {
        struct change change = {words[record->size / 8 - 1], changes->collected++, malloc(record->size)};
        if (change.record && changes->pending.count < MAX_PENDING && vector_push(&changes->pending, change)) {
            memcpy(change.record, record, record->size);
            return;
        }
        free(change.record);
        counts->lost_changes++;
        changes->must_rescan = changes->has_lost = true;
    }
}

void changes_collect(struct changes *changes)
{
    if (changes->applied) {
        changes->pending.count -= changes->applied;
        memmove(changes->pending.items, changes->pending.items + changes->applied,
                changes->pending.count * sizeof(struct change));
        changes->applied = 0;
    }
    size_t before = changes->pending.count;
    for (size_t i = 0; i < changes->rings.count; i++) {
        struct perf_ring *ring = &changes->rings.items[i].ring;
        perf_ring_mark(ring);
        for (const struct perf_event_header *record; (record = perf_ring_peek(ring, changes->spare));) {
            keep(changes, record);
            perf_ring_release(ring, record);
        }
    }
    if (changes->pending.count > before)
        qsort(changes->pending.items, changes->pending.count, sizeof(struct change), compare_changes);
}

static const char *read_text(struct cursor *in)
{
    const char *text = (const char *)in->at;
    in->failed |= !memchr(in->at, 0, (size_t)(in->end - in->at));
    return text;
}

/* The kernel tells of a heap's first piece before it knows that for the heap. */
static void add_region(struct process *process, pid_t tid, struct mapped mapped)
{
    struct task_stat stat;
    if (process->looks_for_heap < MAX_LOOKS_FOR_HEAP && strcmp(mapped.path, "//anon") == 0) {
        bool is_heap = task_read_stat_of(tid, &stat) && stat.heap_start == mapped.start;
        process->looks_for_heap = is_heap ? MAX_LOOKS_FOR_HEAP : process->looks_for_heap + 1;
        mapped.path = is_heap ? "[heap]" : mapped.path;
    }
    regions_add(&process->regions, &mapped);
}

static void apply_mapping(struct processes *processes, pid_t pid, pid_t tid, struct cursor *in)
{
    struct mapped mapped = {.start = cursor_unsigned(in, 8)};
    mapped.end = mapped.start + cursor_unsigned(in, 8);
    mapped.offset = cursor_unsigned(in, 8);
    unsigned major = (unsigned)cursor_unsigned(in, 4), minor = (unsigned)cursor_unsigned(in, 4);
    mapped.device = makedev(major, minor);
    mapped.inode = cursor_unsigned(in, 8);
    mapped.generation = cursor_unsigned(in, 8);
    bool is_code = cursor_unsigned(in, 8) & PROT_EXEC; /* the flags follow the protection */
    mapped.path = read_text(in);
    struct process *process = in->failed ? NULL : processes_get(processes, pid);
    if (process && processes->keeps_regions)
        add_region(process, tid, mapped);
    if (process && (is_code || !processes->keeps_regions))
        process_map(processes, process, tid, &mapped);
}

static void apply_name(struct processes *processes, pid_t pid, pid_t tid, struct cursor *in, bool by_exec)
{
    const char *name = read_text(in);
    if (in->failed)
        return;
    if (by_exec)
        processes_exec(processes, pid);
    struct process *process = processes_get(processes, pid);
    struct thread *thread = process ? process_thread(process, tid) : NULL;
    if (thread)
        strncpy(thread->comm, name, COMM_SIZE - 1);
}

void change_apply(struct processes *processes, const struct perf_event_header *record, uint64_t time)
{
    struct cursor in = cursor_over(record, record->size);
    cursor_take(&in, sizeof *record);
    pid_t pid = (pid_t)cursor_signed(&in, 4), second = (pid_t)cursor_signed(&in, 4);
    if (pid <= 0) /* outside our PID namespace */
        return;
    if (record->type == PERF_RECORD_MMAP2) {
        apply_mapping(processes, pid, second, &in);
    } else if (record->type == PERF_RECORD_COMM) {
        apply_name(processes, pid, second, &in, record->misc & PERF_RECORD_MISC_COMM_EXEC);
    } else if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT) {
        pid_t tid = (pid_t)cursor_signed(&in, 4), parent_tid = (pid_t)cursor_signed(&in, 4);
        if (!in.failed && record->type == PERF_RECORD_EXIT)
            processes_exit(processes, pid, tid, time);
        else if (!in.failed && second > 0)
            processes_fork(processes, second, parent_tid, pid, tid);
    }
}

static bool is_of_stranger(const struct processes *processes, const struct perf_event_header *record)
{
    const pid_t *ids = (const pid_t *)(record + 1); /* a fork's second is the parent */
    return !processes_find(processes, ids[record->type == PERF_RECORD_FORK]);
}

/* Now, since the parent may be gone by the time that the child is sampled. */
static void inherit_names(struct processes *processes, pid_t parent, pid_t pid, uint64_t time)
{
    const struct process *from = processes_find(processes, parent);
    struct process *process = processes_find(processes, pid);
    if (!from || !from->generated || !process || process->generated ||
        !(process->generated = image_new(IMAGE_GENERATED, from->generated->path)))
        return;
    process->generated->names = jit_source_fork(from->generated->names, pid, time);
    process->generated->release_names = from->generated->release_names;
}

/* Now, so that the child's first sample has their frames. */
static void inherit_vms(struct drain *drain, pid_t parent, pid_t pid)
{
    const struct process *from = processes_find(&drain->processes, parent);
    struct process *process = processes_find(&drain->processes, pid);
    if (from && process && vms_of(from)->count)
        vms_inherit(&drain->vms, process, from);
}

void changes_inherit(struct drain *drain, pid_t parent, pid_t pid, uint64_t time)
{
    inherit_names(&drain->processes, parent, pid, time);
    inherit_vms(drain, parent, pid);
}

/* Events on the CPUs outlast any exec. */
static bool watch_cpus(struct changes *changes)
{
    struct error ignored;
    for (size_t i = 0; i < changes->events.attachments.count; i++) {
        if (changes->events.attachments.items[i].task < 0)
            return true;
    }
    if (event_set_attach(&changes->events, -1, -1, &ignored) < 0)
        return false;
    changes->skips_strangers = changes->must_rescan = true;
    return true;
}

/*
 * The kernel takes a task's events away when it runs a program that raises its privileges, or that it may not
 * read. That shows as an exit between the exec and the first mapping.
 */
static void note_detached(struct changes *changes, pid_t pid)
{
    struct drain *drain = changes->drain;
    const struct session_options *options = drain->options;
    const struct process *process = processes_find(&drain->processes, pid);
    if (!process || options->wide || (process->parent && !options->follow))
        return;
    /* The BPF back end's samples come from the CPUs, but its probes are the task's. */
    if (options->backend == BACKEND_BPF && watch_cpus(changes) && !options->probes)
        return;
    const struct thread *thread = table_pointer(table_get(&process->threads, (uint64_t)pid));
    drain->counts.detached++;
    if (thread)
        memcpy(drain->counts.detached_comm, thread->comm, sizeof drain->counts.detached_comm);
}

static void follow_up(struct changes *changes, const struct change *change)
{
    const struct perf_event_header *record = change->record;
    const pid_t *ids = (const pid_t *)(record + 1);
    if (record->type == PERF_RECORD_FORK) {
        if (ids[0] != ids[1])
            changes_inherit(changes->drain, ids[1], ids[0], change->time);
    } else if (record->type == PERF_RECORD_COMM) {
        if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
            table_put(&changes->in_exec, (uint64_t)ids[0], 1);
    } else if (table_get(&changes->in_exec, (uint64_t)ids[0])) {
        table_remove(&changes->in_exec, (uint64_t)ids[0]);
        if (record->type == PERF_RECORD_EXIT && !changes->has_lost)
            note_detached(changes, ids[0]);
    }
}

void changes_apply(struct changes *changes, uint64_t until)
{
    while (changes->applied < changes->pending.count &&
           changes->pending.items[changes->applied].time <= until) {
        struct change *change = &changes->pending.items[changes->applied++];
        if (!changes->skips_strangers || !is_of_stranger(&changes->drain->processes, change->record)) {
            if (changes->before)
                changes->before(changes->context, change);
            change_apply(&changes->drain->processes, change->record, change->time);
            follow_up(changes, change);
        }
        free(change->record);
    }
}

bool changes_exec_follows(const struct changes *changes, pid_t pid)
{
    for (size_t i = changes->applied; i < changes->pending.count && i < changes->applied + MAX_LOOK_AHEAD;
         i++) {
        const struct perf_event_header *record = changes->pending.items[i].record;
        if (*(const pid_t *)(record + 1) == pid)
            return record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC;
    }
    return false;
}

void changes_recover(struct changes *changes)
{
    if (!changes->must_rescan)
        return;
    if (changes->has_lost)
        table_clear(&changes->in_exec);
    changes->must_rescan = changes->has_lost = false;
    struct processes *processes = &changes->drain->processes;
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&processes->by_pid, &cursor));) {
        struct process *process = table_pointer(slot->value);
        process_snapshot(processes, process);
        process->awaits_exec = false;
        process->exit_time += !process->exit_time; /* that record too may be among the lost */
    }
}

void changes_close(struct changes *changes)
{
    for (size_t i = changes->applied; i < changes->pending.count; i++)
        free(changes->pending.items[i].record);
    free(changes->pending.items);
    table_clear(&changes->in_exec);
    event_set_close(&changes->events);
    cpu_rings_close(&changes->rings);
}
