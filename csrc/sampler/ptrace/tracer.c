/* The turns: when they come, which threads each looks at, and what a sample weighs. */
#include <errno.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"
#include "sampler/ptrace/parts.h"

#define BUSY_TURNS 64  /* for which a thread that was seen to run is looked at in each */
#define IDLE_LOOKS 16  /* in one turn */
#define OPEN_TRACEES 8 /* that keep their files open */
#define FREE_DEBT 2    /* samples' worth, which chance and the kernel's tick explain */
#define DEBT_SAMPLES 8 /* over which the rest is paid */
#define MOST_DEBT 64   /* samples' worth; more is of some other time, and is left out */
#define SEAT_DEBT 24   /* samples' worth, past which a thread that we cannot sit with is stopped from afar */

/* From 0 up to 1. */
static double chance(struct tracer *tracer)
{
    tracer->noise = hash_mix(tracer->noise, tracer->turn);
    return ldexp((double)(tracer->noise >> 11), -53);
}

/*
 * A look that finds a thread on a CPU stands for the time since the last, of `periods`. Each thread's weights
 * are held to its CPU time, but gently: to weigh a sample by the time used since the last would favour some
 * code.
 */
static uint64_t weigh(struct tracer *tracer, struct tracee *tracee, double periods)
{
    double unit = periods * (double)period_of(tracer);
    tracee->debt = (int64_t)fmin((double)tracee->debt, MOST_DEBT * unit + 20 * NS_PER_MS);
    double debt = (double)tracee->debt / unit - 0.5;
    double excess = debt - fmax(fmin(debt, FREE_DEBT), -FREE_DEBT);
    tracer->parts->drain.counts.made_up_ns += (uint64_t)(unit * fmax(excess, 0) / DEBT_SAMPLES);
    return period_of(tracer) * (uint64_t)(periods * fmax(1 + excess / DEBT_SAMPLES, 0) + chance(tracer));
}

static bool read_times(struct tracer *tracer, struct tracee *tracee)
{
    struct task_times before = tracee->times;
    if (!task_read_times(&tracee->files, &tracee->times))
        return false;
    if (tracee->times.cpu_ns > before.cpu_ns && strcmp(tracee->stat.comm, OWN_THREAD_NAME) != 0) {
        tracee->debt += (int64_t)(tracee->times.cpu_ns - before.cpu_ns);
        tracer->cpu_ns += tracee->times.cpu_ns - before.cpu_ns;
    }
    if (tracee->times.waited_ns > before.waited_ns)
        tracee->unbooked += (int64_t)(tracee->times.waited_ns - before.waited_ns);
    return true;
}

enum place { PLACE_UNKNOWN, PLACE_OFF_CPU, PLACE_ON_CPU, PLACE_DISPLACED };

/*
 * State R is also that of a thread which waits for a CPU, and may be in a system call that a stop would harm.
 * One that is on a CPU has got one more often than it has left one. So would one be, that we have just
 * displaced.
 */
static enum place find_place(struct tracer *tracer, struct tracee *tracee, uint64_t involuntary_before)
{
    const struct task_status *status = &tracee->status;
    if (!task_read_status(&tracee->files, &tracee->status) || !read_times(tracer, tracee))
        return PLACE_UNKNOWN;
    if (status->state != 'R')
        return PLACE_OFF_CPU;
    if (!tracee->times.runs || tracee->times.runs > status->voluntary + status->involuntary)
        return PLACE_ON_CPU;
    bool is_displaced = status->involuntary != involuntary_before &&
                        task_read_stat(&tracee->files, &tracee->stat) && tracee->stat.cpu == sched_getcpu();
    return is_displaced ? PLACE_DISPLACED : PLACE_OFF_CPU;
}

static void keep_files_open(struct tracer *tracer, struct tracee *tracee, bool is_wanted)
{
    if (is_wanted == tracee->files.stay_open || (is_wanted && tracer->open_tracees == OPEN_TRACEES))
        return;
    tracer->open_tracees += is_wanted ? 1 : (size_t)-1;
    tracee->files.stay_open = is_wanted;
    task_files_close(&tracee->files);
}

static void sample(struct tracer *tracer, struct tracee *tracee, enum place place, double periods,
                   uint64_t involuntary_before)
{
    if (tracee->seated_stops && tracer->seekers) {
        bool is_overdue =
            (double)tracee->debt > SEAT_DEBT * periods * (double)(tracer->seekers * period_of(tracer));
        if (!is_overdue && (tracee->files.tid != tracer->neighbour || place != PLACE_DISPLACED))
            return;
        periods *= (double)tracer->seekers;
    }
    double caution = tracee->traced->refusals == MAX_REFUSALS ? BUSY_TURNS : tracee->caution;
    uint64_t weight = chance(tracer) * caution < 1 ? weigh(tracer, tracee, periods * caution) : 0;
    if (weight && place == PLACE_DISPLACED)
        seat_prepare_nudges(tracer);
    if (weight && tracee->status.code_size && space_is_stale(tracer, tracee)) {
        space_read(tracer, tracee);
        place = find_place(tracer, tracee, involuntary_before); /* it may have gone to sleep meanwhile */
    }
    const struct process *process = weight ? space_of(tracer, tracee) : NULL;
    if (process && !process->awaits_exec && place >= PLACE_ON_CPU)
        running_sample(tracer, tracee, weight, place == PLACE_DISPLACED);
    if (atomic_exchange(&tracer->nudger.has_woken,
                        false)) /* which is not to pass for the next turn's doing */
        task_read_status(&tracee->files, &tracee->status);
}

static bool is_wanted(struct tracer *tracer, const struct tracee *tracee)
{
    const struct process *process = processes_find(&tracer->parts->drain.processes, tracee->traced->pid);
    return !is_helper(tracer) || (process && vms_of(process)->count);
}

/* False if the thread is gone. */
static bool look(struct tracer *tracer, struct tracee *tracee, double periods)
{
    const struct session_options *options = &tracer->parts->options;
    struct task_times before = tracee->times;
    uint64_t involuntary = tracee->status.involuntary;
    bool is_busy = tracer->turn < tracee->busy_until, is_first = !tracee->status.state;
    bool is_settled = !is_busy && before.runs && !is_first && tracee->status.state != 'R' &&
                      tracee->status.state != 'Z' && !tracee->must_resample;
    keep_files_open(tracer, tracee, is_busy || tracer->tracees.count <= OPEN_TRACEES);
    if (is_settled && read_times(tracer, tracee) && tracee->times.runs == before.runs)
        return is_wanted(tracer, tracee);
    enum place place = find_place(tracer, tracee, involuntary);
    if (place == PLACE_UNKNOWN) {
        uint64_t *unopened = &tracer->parts->drain.processes.images.out_of_descriptors;
        *unopened += !*unopened && is_out_of_descriptors(errno);
        return errno != ENOENT && errno != ESRCH;
    }
    /* Another thread takes the place of a main thread that has exited, if it execs. */
    if (tracee->status.state == 'Z' || tracee->status.state == 'X') {
        waiting_end(tracer, tracee);
        return tracee->files.tid == tracee->traced->pid && tracee->traced->threads > 1;
    }
    if (options->blocked) {
        bool has_not_run = is_first && before.runs && tracee->times.runs == before.runs;
        uint64_t start = tracee->since > tracer->enabled_at ? tracee->since : tracer->enabled_at;
        waiting_update(tracer, tracee, place >= PLACE_ON_CPU,
                       has_not_run ? start : clock_ns(CLOCK_MONOTONIC));
    }
    tracer->has_displaced |= place == PLACE_DISPLACED;
    if (tracee->status.state == 'R')
        tracee->busy_until = tracer->turn + BUSY_TURNS;
    if (tracee->traced->pid == tracer->host.pid && tracee->times.cpu_ns != before.cpu_ns)
        own_threads_open(tracer, tracee);
    else if (tracee->traced->pid != tracer->host.pid && place >= PLACE_ON_CPU && options->event_count)
        sample(tracer, tracee, place, periods, involuntary);
    return is_wanted(tracer, tracee);
}

static void take_turn(struct tracer *tracer, uint64_t now)
{
    if (!tracer->is_prepared)
        seat_prepare(tracer);
    tracer->is_apart = host_heeds_sigchld(&tracer->host);
    double spacing = (double)(now - tracer->last_turn) / (double)period_of(tracer);
    tracer->spacing += (fmin(spacing, 4 * tracer->spacing) - tracer->spacing) / 16;
    double periods = tracer->spacing > 1.5 ? tracer->spacing : 1; /* turns may take longer than a period */
    tracer->last_turn = now;
    tracer->turn++;
    own_threads_read(tracer);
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
    tracer->slot = tracer->slot + period < now ? now : tracer->slot;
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
    uint64_t now = tracer->last_turn = clock_ns(CLOCK_MONOTONIC);
    tracer->slot = now - period_of(tracer);
    tracer->spacing = 1;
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
        take_turn(tracer, start);
        next_poll = running_poll(tracer);
        if (!next_poll)
            seat_choose(tracer, chance(tracer));
        used = clock_ns(CLOCK_THREAD_CPUTIME_ID) - used;
        plan_turn(tracer, clock_ns(CLOCK_MONOTONIC), tracer->has_displaced ? used : tracer->longest_stop);
    }
    seat_nudge(tracer, false);
    set_timer(tracer, next_poll);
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
        read_times(tracer, tracee);
        tracee->debt = tracee->unbooked = 0;
        tracee->wait = tracee->woken_at = tracee->status.state = 0;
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
    tracer->launched = is_launched ? subject->pid : tracer->launched;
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
    tracer->last_id_file = -1;
    tracer->noise = clock_ns(CLOCK_MONOTONIC);
    host_init(&tracer->host);
    struct epoll_event wanted = {.events = EPOLLIN, .data.u32 = WAKE_FOR_TICK};
    if ((tracer->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) >= 0 &&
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
    free(tracer->holds.items);
    free(tracer);
}
