#include "sampler/ptrace/parts.h"

bool own_threads_open(struct tracer *tracer, struct tracee *tracee)
{
    if (tracee->clock || !tracer->parts->options.event_count)
        return true;
    const struct process *process = space_of(tracer, tracee);
    if (!process || !(tracee->clock = own_clock_open(tracee->files.tid)))
        return false;
    tracer->own_clocks++;
    own_clock_describe(tracee->clock, vms_of(process));
    own_clock_set(tracee->clock, tracer->enabled ? period_of(tracer) : 0);
    return true;
}

void own_threads_set(struct tracer *tracer)
{
    for (size_t i = 0; tracer->own_clocks && i < tracer->tracees.count; i++) {
        if (tracer->tracees.items[i]->clock)
            own_clock_set(tracer->tracees.items[i]->clock, tracer->enabled ? period_of(tracer) : 0);
    }
}

/* In time order, which label scopes rely on. */
static struct tracee *find_earliest(const struct tracer *tracer)
{
    struct tracee *found = NULL;
    for (size_t i = 0; tracer->own_clocks && i < tracer->tracees.count; i++) {
        struct tracee *tracee = tracer->tracees.items[i];
        const struct own_sample *next = tracee->clock ? own_clock_peek(tracee->clock) : NULL;
        if (next && (!found || next->time < own_clock_peek(found->clock)->time))
            found = tracee;
    }
    return found;
}

void own_threads_read(struct tracer *tracer)
{
    struct drain *drain = &tracer->parts->drain;
    struct raw_sample *sample = &tracer->capture.sample;
    for (struct tracee *tracee; (tracee = find_earliest(tracer)); own_clock_drop(tracee->clock)) {
        const struct own_sample *own = own_clock_peek(tracee->clock);
        uint64_t lost = own_clock_take_lost(tracee->clock);
        drain->counts.taken += lost;
        drain->counts.lost[LOSS_RING] += lost;
        drain_note_gap(drain, own->cpu, (uint32_t)lost);
        struct process *process = space_of(tracer, tracee);
        if (!space_confirm(tracer, tracee) || space_is_stale(tracer, tracee) ||
            (process && !process_mapping_at(process, own->regs[UW_PC])))
            process = space_read(tracer, tracee);
        capture_registers(sample, own->regs, UW_ALL);
        sample->stack.parts[sample->stack.count++] = own->stack;
        sample->runtime = own->words;
        sample->head.runtime_count = (__u16)own->word_count;
        sample->head.in_kernel = process && registers_at_call(own->regs, &process->reader);
        sample->head.time = own->time;
        sample->head.weight = own->weight;
        sample->head.cpu = own->cpu;
        samples_deliver_running(tracer, tracee, sample);
    }
}
