/*
 * A thread's status has the size of its process's code, which changes with an exec and with most mappings.
 * Code that takes the place of just as much must fault before it runs, and then the mappings are compared.
 */
#include "base/clock.h"
#include "process/snapshot.h"
#include "process/tasks.h"
#include "sampler/ptrace/parts.h"

#define CHECK_SPACING 16           /* times as long as a check takes */
#define SAVED_NS (100 * NS_PER_MS) /* of that spacing, since changes come in bursts */

struct process *space_of(struct tracer *tracer, const struct tracee *tracee)
{
    return processes_get(&tracer->parts->drain.processes, tracee->traced->pid);
}

static bool has_new_program(const struct tracee *tracee)
{
    return memcmp(&tracee->stat.program, &tracee->traced->program, sizeof tracee->stat.program) != 0;
}

static uint64_t timed_hash(struct tracee *tracee)
{
    uint64_t start = clock_ns(CLOCK_MONOTONIC), hash = snapshot_code_hash(tracee->files.tid);
    uint64_t spacing = CHECK_SPACING * (clock_ns(CLOCK_MONOTONIC) - start), due = tracee->traced->next_check;
    due = due + SAVED_NS < start ? start - SAVED_NS : due < start ? due : start;
    tracee->traced->next_check = due + spacing;
    return hash;
}

struct process *space_read(struct tracer *tracer, struct tracee *tracee)
{
    struct processes *processes = &tracer->parts->drain.processes;
    struct traced *traced = tracee->traced;
    if (is_helper(tracer))
        tracer->employer.catch_up(tracer->employer.context);
    struct process *process = space_of(tracer, tracee);
    if (is_helper(tracer) || !process || !task_read_stat(&tracee->files, &tracee->stat) ||
        (process->awaits_exec && tracee->stat.has_yet_to_exec))
        return process;
    if (has_new_program(tracee) || process->awaits_exec) {
        processes_exec(processes, traced->pid);
        process = space_of(tracer, tracee);
        traced->program = tracee->stat.program;
        tracee->stack_top = tracee->has_odd_stack = 0;
    }
    traced->group = tracee->stat.group;
    traced->code_size = tracee->status.code_size;
    traced->code_hash = timed_hash(tracee);
    traced->has_strayed = false;
    if (process)
        process_snapshot(processes, process);
    return process;
}

bool space_is_stale(struct tracer *tracer, const struct tracee *tracee)
{
    const struct traced *traced = tracee->traced;
    return !is_helper(tracer) && (traced->code_size != tracee->status.code_size ||
                                  (traced->has_strayed && clock_ns(CLOCK_MONOTONIC) >= traced->next_check));
}

bool space_confirm(struct tracer *tracer, struct tracee *tracee)
{
    struct traced *traced = tracee->traced;
    uint64_t faults = tracee->checked_faults;
    /* One that has let go of its memory can have mapped nothing in between. */
    if (!task_read_stat(&tracee->files, &tracee->stat) || is_helper(tracer) || !tracee->stat.program.stack)
        return true;
    traced->parent = tracee->stat.parent;
    bool has_changed = has_new_program(tracee);
    if (!has_changed && faults != tracee->stat.faults && clock_ns(CLOCK_MONOTONIC) >= traced->next_check) {
        uint64_t hash = timed_hash(tracee);
        has_changed = hash && hash != traced->code_hash;
        tracee->checked_faults = tracee->stat.faults;
    }
    traced->code_size = has_changed ? 0 : traced->code_size;
    return !has_changed;
}
