#include "process/tasks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "process/snapshot.h"

struct process *processes_get(struct processes *processes, pid_t pid)
{
    struct process *process = processes_find(processes, pid);
    if (!process && (process = processes_add(processes, pid))) {
        process_snapshot(processes, process);
        process->exit_time =
            clock_ns(CLOCK_MONOTONIC); /* its exit may have been missed: let the sweep look */
    }
    return process;
}

void processes_fork(struct processes *processes, pid_t parent, pid_t parent_tid, pid_t pid, pid_t tid)
{
    if (pid == parent && pid == tid)
        return;
    struct process *from = processes_get(processes, parent);
    struct process *process = pid == tid ? processes_add(processes, pid) : processes_get(processes, pid);
    if (!from || !process)
        return;
    const struct thread *creator = table_pointer(table_get(&from->threads, (uint64_t)parent_tid));
    struct thread *thread = process_thread(process, tid);
    if (creator && thread && creator != thread) {
        memcpy(thread->comm, creator->comm, COMM_SIZE);
        thread->is_heir = creator->attachment || creator->is_heir;
    }
    if (pid == tid)
        process_inherit(process, from);
}

void processes_exec(struct processes *processes, pid_t pid)
{
    const struct process *before = processes_find(processes, pid);
    pid_t parent = before ? before->parent : 0;
    const struct thread *leader = before ? table_pointer(table_get(&before->threads, (uint64_t)pid)) : NULL;
    struct thread kept = leader ? *leader : (struct thread){0}, *thread;
    struct process *process = processes_add(processes, pid);
    if (!process || !(thread = process_thread(process, pid)))
        return;
    process->parent = parent;
    *thread = kept;
}

void processes_exit(struct processes *processes, pid_t pid, pid_t tid, uint64_t time)
{
    struct process *process = processes_find(processes, pid);
    if (!process)
        return;
    process->exit_time = time;
    if (process->reader.thread == tid) /* its number may go to a stranger */
        process->reader.thread = 0;
    /* A per-CPU event samples the rest of the exit too, so the main thread keeps its name to the end. */
    if (tid != pid) {
        free(table_pointer(table_get(&process->threads, (uint64_t)tid)));
        table_remove(&process->threads, (uint64_t)tid);
    }
}

/* Tries again what may have failed only for the moment. */
static void tie_loose_ends(struct process *process)
{
    process->has_loose_ends = false;
    if (process->is_unread)
        process_snapshot(process->owner, process);
    for (size_t i = 0; i < process->mappings.count; i++) {
        struct mapping *mapping = &process->mappings.items[i];
        if (mapping->original.is_compared) {
            mapping->original.is_compared = false;
            process_end_space(process->owner, process);
        }
        if (mapping->image && mapping->image->lacked_descriptor) {
            struct image *unread = image_ref(mapping->image); /* which holds the path */
            struct mapped mapped = unread->identity;
            mapped.start = mapping->start;
            mapped.end = mapping->end;
            mapped.offset = mapping->start - mapping->bias;
            process_map(process->owner, process, process->pid, &mapped);
            image_unref(unread);
        }
    }
}

void processes_sweep(struct processes *processes, uint64_t time)
{
    VECTOR(pid_t) gone = {0};
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&processes->by_pid, &cursor));) {
        struct process *process = table_pointer(slot->value);
        if (process->has_loose_ends)
            tie_loose_ends(process);
        if (!process->exit_time || process->exit_time >= time)
            continue;
        if (kill(process->pid, 0) < 0 && errno == ESRCH && !vector_push(&gone, process->pid))
            break;
    }
    for (size_t i = 0; i < gone.count; i++) {
        struct process *process = processes_find(processes, gone.items[i]);
        /* Samples from its last moments may be in the ring still, so it goes at the next sweep. */
        if (process->is_gone)
            processes_remove(processes, process);
        else
            process->is_gone = true;
    }
    free(gone.items);
    images_sweep(&processes->images, time);
}
