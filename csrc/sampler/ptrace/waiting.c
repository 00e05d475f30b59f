/*
 * A thread that sleeps is never stopped. /proc has its stack pointer and its pc, and its stack stays as it is
 * for as long as it does not run. What a turn sees stands for the time until the next.
 */
#include <errno.h>

#include "base/clock.h"
#include "sampler/pending.h"
#include "sampler/ptrace/parts.h"

/* The same for as long as the thread stays off the CPUs. */
static uint64_t key_of(const struct tracee *tracee)
{
    return 1 + (tracee->times.has_runs ? tracee->times.runs : tracee->status.voluntary);
}

static void tell_end(struct tracer *tracer, const struct tracee *tracee, enum wait_end how, uint64_t now)
{
    pending_end(
        &tracer->parts->drain,
        &(struct raw_end){
            .head = {RECORD_END, SOURCE_BLOCKED, 0, (__u32)tracee->files.tid, now, tracee->wait, how, {0}}});
}

void waiting_end(struct tracer *tracer, struct tracee *tracee)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (tracee->wait)
        tell_end(tracer, tracee, WAIT_RUNS, now);
    if (tracee->woken_at)
        tracee->unbooked -= (int64_t)(now - tracee->woken_at);
    tracee->wait = tracee->woken_at = 0;
}

static void begin(struct tracer *tracer, struct tracee *tracee, uint64_t since)
{
    struct raw_sample *sample = &tracer->capture.sample;
    struct task_call call;
    struct task_times after;
    if (space_is_stale(tracer, tracee))
        space_read(tracer, tracee);
    const struct process *process = space_of(tracer, tracee);
    if (!process || process->awaits_exec || !tracee->status.code_size)
        return;
    if (!task_read_call(&tracee->files, &call)) {
        if (errno == EPERM || errno == EACCES)
            samples_note_refusal(tracer, tracee);
        return;
    }
    __u64 regs[UW_REGISTERS], known = registers_of_sleeper(&call, regs);
    samples_take(tracer, tracee, regs, known);
    if (!task_read_times(&tracee->files, &after) || after.runs != tracee->times.runs ||
        !space_confirm(tracer, tracee))
        return;
    sample->head.kind = RECORD_START;
    sample->head.source = SOURCE_BLOCKED;
    sample->head.task_state = (__u8)tracee->status.state;
    sample->head.time = since;
    sample->head.cpu = tracee->stat.cpu;
    sample->head.weight = tracee->wait = key_of(tracee);
    samples_deliver(tracer, tracee, sample);
}

void waiting_update(struct tracer *tracer, struct tracee *tracee, bool is_running, uint64_t since)
{
    bool sleeps = tracee->status.state != 'R';
    if (tracee->wait != key_of(tracee) || is_running || (!sleeps && !tracer->parts->options.preempted))
        waiting_end(tracer, tracee);
    if (tracee->wait && !sleeps && !tracee->woken_at)
        tell_end(tracer, tracee, WAIT_WOKEN, tracee->woken_at = clock_ns(CLOCK_MONOTONIC));
    if (sleeps && (!tracee->wait || tracee->must_resample))
        begin(tracer, tracee, since);
    tracee->must_resample = false;
}
