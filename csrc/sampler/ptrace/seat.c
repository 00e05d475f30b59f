/*
 * A thread on another CPU is stopped by an interrupt, which in a virtual machine takes several microseconds. But it
 * notices the request as it leaves any system call meanwhile, so its samples slide to those. A timer that wakes us
 * on its own CPU catches it where it is. That costs it more, and so is kept for threads whose stops do slide.
 */
#include <sys/syscall.h>
#include <unistd.h>

#include "sampler/ptrace/parts.h"

#define SLICE_NS 100000
#define MEMORY 0.99       /* of a stop at a call, for each later stop */
#define MOST_AT_CALLS 1.9 /* in about a hundred stops */
#define SEATED_STOPS 4096

/* A thread that shares our CPU would else run on until it sleeps. Before Linux 6.12 this does nothing. */
static void shorten_slice(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } settings = {0};
    if (syscall(SYS_sched_getattr, 0, &settings, sizeof settings, 0) == 0 && settings.policy == SCHED_OTHER) {
        settings.runtime = SLICE_NS;
        syscall(SYS_sched_setattr, 0, &settings, 0);
    }
}

void seat_prepare(struct tracer *tracer)
{
    tracer->is_prepared = true;
    tracer->seat = -1;
    sched_getaffinity(0, sizeof tracer->allowed_cpus, &tracer->allowed_cpus);
    shorten_slice();
}

void seat_note_stop(struct tracee *tracee, bool is_at_call, bool is_on_our_cpu)
{
    if (tracee->seated_stops) {
        tracee->seated_stops--;
    } else if (!is_on_our_cpu) {
        tracee->at_calls = MEMORY * tracee->at_calls + is_at_call;
        tracee->seated_stops = tracee->at_calls > MOST_AT_CALLS ? SEATED_STOPS : 0;
    }
}

static bool seeks_us(const struct tracer *tracer, const struct tracee *tracee)
{
    return tracee->seated_stops && tracer->turn < tracee->busy_until;
}

void seat_choose(struct tracer *tracer, double chance)
{
    tracer->seekers = 0;
    for (size_t i = 0; i < tracer->tracees.count; i++)
        tracer->seekers += seeks_us(tracer, tracer->tracees.items[i]);
    int seat = -1;
    for (size_t i = 0, left = (size_t)(chance * (double)tracer->seekers); tracer->seekers && seat < 0; i++) {
        struct tracee *tracee = tracer->tracees.items[i];
        if (seeks_us(tracer, tracee) && left-- == 0) {
            task_read_stat(&tracee->files, &tracee->stat);
            tracer->neighbour = tracee->files.tid;
            seat = tracee->stat.cpu;
        }
    }
    seat = seat >= 0 && CPU_ISSET(seat, &tracer->allowed_cpus) ? seat : -1;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(seat < 0 ? 0 : seat, &one);
    if (seat != tracer->seat && sched_setaffinity(0, sizeof one, seat < 0 ? &tracer->allowed_cpus : &one) == 0)
        tracer->seat = seat;
}
