/* The turns: when they come, and which threads each looks at. */
#include "sampler/ptrace/tracer.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "sampler/ptrace/parts.h"

#define MAKE_UP_TURNS 4
#define MOST_MISSED 256
#define IDLE_LOOKS 16 /* in one turn */

static void take_turn(struct tracer *tracer)
{
    if (!tracer->is_prepared)
        seat_prepare(tracer);
    tracer->is_apart = host_heeds_sigchld(&tracer->host);
    /* The time of turns that were missed goes to the next few. */
    double share = tracer->missed_periods < 1 ? 0 : fmax(tracer->missed_periods / MAKE_UP_TURNS, 1),
           periods = 1 + share;
    tracer->missed_periods -= share;
    tracer->turn++;
    own_threads_read(tracer);
    orphans_note_turn(tracer);
    if (is_helper(tracer))
        tracer->employer.catch_up(tracer->employer.context);
    else if (tracer->parts->options.follow)
        family_discover(tracer, false);
    size_t rounds = 1 + tracer->idle_count / (IDLE_LOOKS + 1);
    tracer->idle_count = 0;
    for (size_t i = tracer->tracees.count; i-- > 0;) {
        struct tracee *tracee = tracer->tracees.items[i];
        bool is_busy = tracer->turn < tracee->busy_until;
        tracer->idle_count += !is_busy;
        if ((is_busy || (i + tracer->turn) % rounds == 0) &&
            !look(tracer, tracee, is_busy ? periods : periods * (double)rounds)) {
            waiting_end(tracer, tracee);
            own_threads_read(tracer);
            family_remove(tracer, i);
        }
        running_poll(tracer);
    }
}

/*
 * One turn at a random time in each period, so that no rhythm of a program's is in step with them. A stop
 * puts off the rest of a thread's work, so it puts off the later turns as much.
 */
static void plan_turn(struct tracer *tracer, uint64_t now, uint64_t pause)
{
    uint64_t period = period_of(tracer);
    tracer->slot += period + pause;
    if (tracer->slot + period < now) {
        tracer->missed_periods =
            fmin(tracer->missed_periods + (double)(now - tracer->slot) / (double)period, MOST_MISSED);
        tracer->slot = now;
    }
    tracer->next_turn = tracer->slot + (uint64_t)(chance(tracer) * (double)period);
    /* Whatever the rate, the targets get at least half of the time. */
    uint64_t earliest = now + (pause < period / 2 ? 0 : pause < NS_PER_MS ? pause : NS_PER_MS);
    tracer->next_turn = tracer->next_turn > earliest ? tracer->next_turn : earliest;
}

static void set_timer(struct tracer *tracer, uint64_t next_poll)
{
    uint64_t next = tracer->enabled && tracer->tracees.count ? tracer->next_turn : 0;
    next = next_poll && (!next || next_poll < next) ? next_poll : next;
    struct itimerspec when = {.it_value = {(time_t)(next / NS_PER_SECOND), (long)(next % NS_PER_SECOND)}};
    timerfd_settime(tracer->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void start_turns(struct tracer *tracer)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    tracer->slot = now - period_of(tracer);
    tracer->missed_periods = 0;
    plan_turn(tracer, now, 0);
    set_timer(tracer, tracer->holds.count ? now : 0);
}

bool tracer_tick(struct tracer *tracer, bool is_last)
{
    uint64_t next_poll = running_poll(tracer), start = clock_ns(CLOCK_MONOTONIC);
    tracer->enabled &= !is_last;
    if (tracer->enabled && start >= tracer->next_turn) {
        uint64_t used = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        tracer->longest_stop = tracer->has_displaced = 0;
        take_turn(tracer);
        next_poll = running_poll(tracer);
        seat_choose(tracer);
        used = clock_ns(CLOCK_THREAD_CPUTIME_ID) - used;
        plan_turn(tracer, clock_ns(CLOCK_MONOTONIC), tracer->has_displaced ? used : tracer->longest_stop);
    }
    seat_nudge(tracer, false);
    set_timer(tracer, next_poll);
    tracer->slept_at = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return next_poll;
}

/* With that of the children that it has waited for, which we may never have seen. */
static uint64_t launched_time(struct tracer *tracer)
{
    struct task_stat stat;
    if (tracer->launched && task_read_stat_of(tracer->launched, &stat) && stat.parent == tracer->host.pid)
        tracer->launched_ns = stat.user_ns + stat.system_ns + stat.children_ns;
    return tracer->launched_ns;
}

void tracer_enable(struct tracer *tracer, bool enabled)
{
    if (enabled == tracer->enabled)
        return;
    if (enabled && tracer->parts->options.follow && !is_helper(tracer))
        family_discover(tracer, tracer->enabled_at);
    uint64_t counted = tracer->cpu_ns;
    for (size_t i = 0; i < tracer->tracees.count; i++) {
        struct tracee *tracee = tracer->tracees.items[i];
        look_at_times(tracer, tracee);
        tracee->debt = tracee->unbooked = 0;
        tracee->wait = tracee->woken_at = 0;
        tracee->status.state = 0;
    }
    if (enabled) {
        tracer->cpu_ns = counted;
        tracer->enabled_at = clock_ns(CLOCK_MONOTONIC);
    }
    tracer->launched_sum += enabled ? -launched_time(tracer) : launched_time(tracer);
    tracer->enabled = enabled;
    tracer_follow_rate(tracer);
}

void tracer_follow_rate(struct tracer *tracer)
{
    own_threads_set(tracer);
    start_turns(tracer);
}

void tracer_read(struct tracer *tracer)
{
    launched_time(tracer); /* which is gone once the script has waited for it */
    own_threads_read(tracer);
}

void tracer_maintain(struct tracer *tracer)
{
    if (tracer->enabled && tracer->parts->options.follow && !is_helper(tracer))
        family_discover(tracer, true);
}

void tracer_survey(struct tracer *tracer)
{
    for (size_t i = 0; i < tracer->tracees.count; i++)
        tracer->tracees.items[i]->must_resample = true;
}

void tracer_count(struct tracer *tracer, struct session_counts *counts)
{
    uint64_t launched = tracer->launched_sum + (tracer->enabled ? launched_time(tracer) : 0);
    if (tracer->parts->options.event_count && !tracer->parts->options.blocked)
        counts->counted[0] = tracer->cpu_ns > launched ? tracer->cpu_ns : launched;
}

void tracer_describe(struct tracer *tracer, const struct process *process)
{
    for (size_t i = 0; process->pid == tracer->host.pid && i < tracer->tracees.count; i++) {
        if (tracer->tracees.items[i]->clock)
            own_clock_describe(tracer->tracees.items[i]->clock, vms_of(process));
    }
}

static int add_thread(struct tracer *tracer, pid_t pid, pid_t tid, bool awaits_exec, struct error *error)
{
    bool is_own = pid == tracer->host.pid, is_first = !table_get(&tracer->processes, (uint64_t)pid);
    if (!is_own && is_first &&
        (stop_check_machine(error) < 0 || stop_check_thread(pid, tid, awaits_exec, error) < 0))
        return -1;
    struct tracee *tracee = family_add(tracer, pid, tid, false);
    if (!tracee && (errno == ENOENT || errno == ESRCH))
        return error_set(error, ESRCH, "there is no thread %d", tid);
    if (!tracee)
        return error_errno(error, "cannot read /proc/%d", tid);
    if (tid == gettid() && !own_threads_open(tracer, tracee))
        return errno == EBUSY ? error_set(error, EBUSY,
                                          "without perf events a script samples itself by SIGURG, "
                                          "which its host handles or blocks: profile it from outside")
                              : error_errno(error, "cannot make a timer");
    if (tracer->enabled && tracer->tracees.count == 1)
        start_turns(tracer);
    return 0;
}

int tracer_add(struct tracer *tracer, const struct subject *subject, struct error *error)
{
    const struct process *process = processes_find(&tracer->parts->drain.processes, subject->pid);
    bool is_launched = process && process->awaits_exec;
    if (!table_put(&tracer->origins, (uint64_t)subject->pid, is_launched ? ORIGIN_LAUNCHED : ORIGIN_NAMED))
        return error_no_memory(error);
    if (is_helper(tracer))
        return 0;
    if (subject->kind == SUBJECT_THREAD)
        return add_thread(tracer, subject->pid, subject->tid, is_launched, error);
    struct traced *traced = table_pointer(table_get(&tracer->processes, (uint64_t)subject->pid));
    family_begin(tracer);
    if (traced)
        traced->follows = true;
    if (is_launched) {
        tracer->launched = subject->pid;
        orphans_prepare(tracer);
    }
    return 0;
}

uint64_t tracer_adopt(struct tracer *tracer, pid_t pid, pid_t tid)
{
    struct tracee *tracee = pid == tracer->host.pid ? NULL : family_find(tracer, tid);
    if (!tracee && pid != tracer->host.pid && (tracee = family_add(tracer, pid, tid, false))) {
        tracee->busy_until = tracer->turn + BUSY_TURNS;
        if (tracer->tracees.count == 1)
            start_turns(tracer);
    }
    return tracee && tracee->traced->refusals < MAX_REFUSALS ? tracee->since : 0;
}

struct tracer *tracer_open(struct session_parts *parts, const struct tracer_employer *employer,
                           struct error *error)
{
    struct tracer *tracer = calloc(1, sizeof *tracer);
    if (!tracer) {
        error_no_memory(error);
        return NULL;
    }
    tracer->parts = parts;
    tracer->employer = employer ? *employer : tracer->employer;
    tracer->last_id_file = tracer->nudger.timer = -1;
    tracer->noise = clock_ns(CLOCK_MONOTONIC);
    host_init(&tracer->host);
    struct epoll_event wanted = {.events = EPOLLIN, .data.u32 = WAKE_FOR_TICK};
    if ((tracer->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) >= 0 &&
        (tracer->nudger.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) >= 0 &&
        epoll_ctl(parts->epoll, EPOLL_CTL_ADD, tracer->timer, &wanted) == 0)
        return tracer;
    error_errno(error, "cannot make a timer");
    tracer_close(tracer);
    return NULL;
}

void tracer_close(struct tracer *tracer)
{
    if (!tracer)
        return;
    family_free(tracer);
    seat_free(tracer);
    host_free(&tracer->host);
    file_close(&tracer->timer);
    file_close(&tracer->nudger.timer);
    running_free(tracer);
    free(tracer);
}
