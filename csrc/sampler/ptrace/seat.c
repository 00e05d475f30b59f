/*
 * A thread on another CPU is stopped by an interrupt, which in a virtual machine takes several microseconds.
 * But it notices the request as it leaves any system call meanwhile, so its samples slide to those. A timer
 * that wakes us on its own CPU catches it where it is. That costs it more, and so is kept for threads whose
 * stops do slide.
 */
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/thread.h"
#include "sampler/ptrace/parts.h"

#define SLICE_NS 100000
#define NUDGE_NS 120000
#define SUSPECT_STOPS 100 /* two stops at calls among so many are a sign of a slide */
#define FEWEST_SEATED 16
#define MOST_SEATED 2048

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

static cpu_set_t set_of(int cpu)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    return one;
}

static void *wake_in_vain(void *argument)
{
    struct nudger *nudger = argument;
    pthread_setname_np(pthread_self(), OWN_THREAD_NAME);
    while (read(nudger->timer, &(uint64_t){0}, sizeof(uint64_t)) > 0 && !nudger->must_quit)
        continue;
    return NULL;
}

static void set_nudges(struct nudger *nudger, long every_ns)
{
    timerfd_settime(nudger->timer, 0, &(struct itimerspec){{0, every_ns}, {0, every_ns}}, NULL);
    nudger->is_set = every_ns;
}

void seat_prepare_nudges(struct tracer *tracer, int cpu)
{
    struct nudger *nudger = &tracer->nudger;
    if (!nudger->has_thread) { /* which inherits our slice */
        nudger->has_thread = thread_start(&nudger->thread, wake_in_vain, nudger) == 0;
        nudger->cpu = -1;
    }
    if (!nudger->has_thread)
        return;
    cpu_set_t one = set_of(cpu);
    if (cpu != nudger->cpu && pthread_setaffinity_np(nudger->thread, sizeof one, &one) == 0)
        nudger->cpu = cpu;
    nudger->is_wanted = true;
}

void seat_nudge(struct tracer *tracer, bool is_on)
{
    struct nudger *nudger = &tracer->nudger;
    if (is_on ? nudger->is_wanted : nudger->is_set)
        set_nudges(nudger, is_on ? NUDGE_NS : 0);
    nudger->is_wanted = false;
}

void seat_free(struct tracer *tracer)
{
    struct nudger *nudger = &tracer->nudger;
    if (tracer->is_prepared)
        task_files_close(&tracer->own_files);
    if (!nudger->has_thread)
        return;
    nudger->must_quit = true;
    set_nudges(nudger, 1000);
    pthread_join(nudger->thread, NULL);
}

void seat_prepare(struct tracer *tracer)
{
    tracer->is_prepared = true;
    tracer->seat = -1;
    tracer->own_files = task_files_of(tracer->host.pid, gettid());
    tracer->own_files.stay_open = true;
    sched_getaffinity(0, sizeof tracer->allowed_cpus, &tracer->allowed_cpus);
    shorten_slice();
}

/* Only stops from afar show a slide. They are tried again ever more seldom, since a start-up's calls soon
 * end. */
void seat_note_stop(struct tracee *tracee, bool is_at_call, bool is_on_our_cpu)
{
    if (tracee->seated_stops) {
        tracee->seated_stops--;
    } else if (!is_on_our_cpu && is_at_call) {
        uint32_t longer = tracee->last_seated < MOST_SEATED ? 2 * tracee->last_seated : MOST_SEATED;
        tracee->last_seated = !tracee->suspicion ? 0 : longer > FEWEST_SEATED ? longer : FEWEST_SEATED;
        tracee->seated_stops = tracee->last_seated;
        tracee->suspicion = SUSPECT_STOPS;
    } else if (!is_on_our_cpu) {
        tracee->suspicion -= tracee->suspicion > 0;
    }
}

void seat_choose(struct tracer *tracer)
{
    cpu_set_t wanted;
    CPU_ZERO(&wanted);
    for (size_t i = 0; i < tracer->tracees.count; i++) {
        struct tracee *tracee = tracer->tracees.items[i];
        if (tracee->seated_stops && tracer->turn < tracee->busy_until)
            CPU_SET(tracee->stat.cpu, &wanted);
    }
    CPU_AND(&wanted, &wanted, &tracer->allowed_cpus);
    tracer->seats = CPU_COUNT(&wanted);
    int seat = -1;
    for (int left = tracer->seats ? 1 + (int)(chance(tracer) * tracer->seats) : 0; left;) {
        seat++;
        left -= CPU_ISSET(seat, &wanted) != 0;
    }
    cpu_set_t one = set_of(seat < 0 ? 0 : seat);
    if (seat >= 0 && seat != sched_getcpu()) { /* we arrive there behind the thread */
        seat_prepare_nudges(tracer, seat);
        seat_nudge(tracer, true);
    }
    if (seat != tracer->seat &&
        sched_setaffinity(0, sizeof one, seat < 0 ? &tracer->allowed_cpus : &one) == 0)
        tracer->seat = seat;
}
