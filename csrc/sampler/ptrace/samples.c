#include <math.h>

#include "base/clock.h"
#include "sampler/intake.h"
#include "sampler/ptrace/parts.h"

#define LONGEST_MAIN_STACK (128 << 20) /* nothing else is mapped so near it */
#define KERNEL_TICK_NS (4 * NS_PER_MS)

/* The stop is shortest if the walk comes after it, but then nothing more can be read. */
static bool must_walk_at_once(const struct tracee *tracee, const struct process *process, uint64_t sp)
{
    uint64_t depth = tracee->traced->program.stack - sp;
    return vms_of(process)->count || tracee->has_odd_stack ||
           (depth > LONGEST_CAPTURE - 2 * BLOCK_BYTES && depth < LONGEST_MAIN_STACK);
}

/* A VM can step through code that it has generated since the mappings were read. */
static bool has_crossed_unknown_code(const struct process *process, const struct raw_sample *sample)
{
    for (size_t i = 0; sample->head.status == STATUS_COMPLETE && i < sample->head.user_count; i++) {
        if (!process_mapping_at(process, sample->user[i]))
            return true;
    }
    return false;
}

void samples_take(struct tracer *tracer, struct tracee *tracee, const __u64 *regs, __u64 known)
{
    struct drain *drain = &tracer->parts->drain;
    struct capture *capture = &tracer->capture;
    struct process *process = space_of(tracer, tracee);
    capture_registers(&capture->sample, regs, known);
    capture->sample.head.time = clock_ns(CLOCK_MONOTONIC);
    if (process && !process_mapping_at(process, regs[UW_PC]))
        process = space_read(tracer, tracee);
    if (!process || capture->sample.head.status != STATUS_WALKING)
        return;
    capture->sample.head.in_kernel = known != UW_ALL || registers_at_call(regs, &process->reader);
    uint64_t sp = regs[UW_SP], main_top = tracee->traced->program.stack + 8;
    uint64_t top = main_top - sp < LONGEST_MAIN_STACK ? main_top : tracee->stack_top;
    if (known != UW_ALL || must_walk_at_once(tracee, process, sp)) {
        capture_lazily(capture, &process->reader, top);
        intake_walk_still(drain, process, &capture->sample);
        capture_end(capture);
        if (has_crossed_unknown_code(process, &capture->sample))
            space_read(tracer, tracee);
    } else {
        capture_stack(capture, &process->reader, top);
    }
}

void samples_deliver(struct tracer *tracer, struct tracee *tracee, struct raw_sample *sample)
{
    struct drain *drain = &tracer->parts->drain;
    struct sample_record *head = &sample->head;
    head->process.pid = (__u32)tracee->traced->pid;
    head->tid = (__u32)tracee->files.tid;
    head->uid = tracee->status.uid;
    memcpy(head->comm, tracee->stat.comm, COMM_SIZE);
    drain->counts.taken++;
    intake_sample(drain, space_of(tracer, tracee), sample);
    tracee->has_odd_stack |= head->status == STATUS_SHORT_COPY;
    tracee->traced->has_strayed |= head->status == STATUS_NO_MAPPING || head->status == STATUS_JIT_CODE;
    if (head->status == STATUS_COMPLETE && head->user_count)
        tracee->stack_top = sample->state.regs[UW_SP] + BLOCK_BYTES;
}

/*
 * A thread on another CPU notices a stop at its next system call, if that comes before the interrupt. The
 * kernel's own account of system time, which it takes on its ticks, shows how much too much that has put at
 * the calls.
 */
static void check_slide(struct tracer *tracer, struct tracee *tracee, const struct sample_record *head)
{
    tracee->weight += head->weight;
    tracee->weight_at_calls += head->in_kernel ? head->weight : 0;
    double chance = 1.5 * sqrt((double)tracee->weight * (double)(period_of(tracer) + KERNEL_TICK_NS));
    int64_t excess = (int64_t)(tracee->weight_at_calls - (tracee->stat.system_ns - tracee->first_system_ns));
    if ((double)excess > chance + 20 * NS_PER_MS && excess > (int64_t)tracee->slid) {
        tracer->parts->drain.counts.slid_ns += (uint64_t)excess - tracee->slid;
        tracee->slid = (uint64_t)excess;
    }
}

void samples_deliver_running(struct tracer *tracer, struct tracee *tracee, struct raw_sample *sample)
{
    const struct session_options *options = &tracer->parts->options;
    struct sample_record *head = &sample->head;
    tracee->debt -= (int64_t)head->weight;
    if (head->in_kernel &&
        (is_helper(tracer) ? !tracer->employer.sees_kernel : options->events[0].exclude_kernel))
        return;
    samples_deliver(tracer, tracee, sample);
    check_slide(tracer, tracee, head);
    /* Threads are preempted where they run, so this stack is as likely as any that one has waited in. */
    if (options->preempted && tracee->unbooked >= (int64_t)period_of(tracer)) {
        head->source = SOURCE_BLOCKED;
        head->task_state = 'R';
        head->weight = (uint64_t)tracee->unbooked;
        head->time =
            head->time - head->weight > tracer->enabled_at ? head->time - head->weight : tracer->enabled_at;
        tracee->unbooked = 0;
        samples_deliver(tracer, tracee, sample);
    }
}

void samples_note_refusal(struct tracer *tracer, struct tracee *tracee)
{
    struct session_counts *counts = &tracer->parts->drain.counts;
    struct traced *traced = tracee->traced;
    traced->refusals += traced->refusals < MAX_REFUSALS;
    if (traced->refusals < MAX_REFUSALS)
        return;
    tracee->debt = 0;
    if (!traced->was_refused && !is_helper(tracer)) {
        task_read_stat(&tracee->files, &tracee->stat);
        memcpy(counts->detached_comm, tracee->stat.comm, sizeof counts->detached_comm);
        counts->detached++;
    }
    traced->was_refused = true;
}
