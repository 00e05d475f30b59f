/* Whether a thread is on a CPU, and what a sample of it would weigh. */
#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"
#include "sampler/ptrace/parts.h"

#define OPEN_TRACEES 8 /* that keep their files open */
#define FREE_DEBT 2    /* samples' worth, which chance and the kernel's tick explain */
#define DEBT_SAMPLES 8 /* over which the rest is paid */
#define MOST_DEBT 64   /* samples' worth; more is of some other time, and is left out */
#define SWITCH_NS 10000
#define SEAT_DEBT 24 /* samples' worth, past which a thread that we cannot sit with is stopped from afar */

double chance(struct tracer *tracer)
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

bool look_at_times(struct tracer *tracer, struct tracee *tracee)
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

/* Of those that wait for our CPU, it is the one that ran until we began to. */
static bool ran_last(struct tracer *tracer, struct tracee *tracee)
{
    uint64_t theirs, ours;
    if (!task_read_last_run(&tracee->files, &theirs))
        return true;
    uint64_t used =
        clock_ns(CLOCK_THREAD_CPUTIME_ID) - tracer->slept_at; /* which brings our time up to now */
    return !task_read_last_run(&tracer->own_files, &ours) || ours - theirs < used + SWITCH_NS;
}

/*
 * State R is also that of a thread which waits for a CPU, and may be in a system call that a stop would harm.
 * One that is on a CPU has got one more often than it has left one. So would one be, that we have just
 * displaced.
 */
static enum place find_place(struct tracer *tracer, struct tracee *tracee, uint64_t involuntary_before)
{
    const struct task_status *status = &tracee->status;
    if (!task_read_status(&tracee->files, &tracee->status) || !look_at_times(tracer, tracee))
        return PLACE_UNKNOWN;
    if (status->state != 'R')
        return PLACE_OFF_CPU;
    if (!tracee->times.has_runs || tracee->times.runs > status->voluntary + status->involuntary)
        return PLACE_ON_CPU;
    bool is_displaced = status->involuntary != involuntary_before && !tracer->has_displaced &&
                        task_read_stat(&tracee->files, &tracee->stat) && tracee->stat.cpu == sched_getcpu() &&
                        ran_last(tracer, tracee);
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

/* Asked at the last moment, since it may have started one whenever we were slow or off our CPU. */
static bool is_watched(struct tracer *tracer, struct traced *traced)
{
    struct task_stat stat;
    if (tracer->last_id_file >= 0)
        family_discover(tracer, false);
    if (traced->watcher && (!task_read_stat_of(traced->watcher, &stat) || stat.state == 'Z'))
        traced->watcher = 0;
    return traced->watcher;
}

static void sample(struct tracer *tracer, struct tracee *tracee, enum place place, double periods,
                   uint64_t involuntary_before)
{
    if (tracee->seated_stops && tracer->seats) {
        periods *= tracer->seats;
        if (place != PLACE_DISPLACED &&
            (double)tracee->debt < SEAT_DEBT * periods * (double)period_of(tracer)) {
            task_read_stat(&tracee->files, &tracee->stat); /* for its CPU */
            return;
        }
    }
    double caution = tracee->traced->refusals == MAX_REFUSALS ? BUSY_TURNS : tracee->caution;
    uint64_t weight = chance(tracer) * caution < 1 ? weigh(tracer, tracee, periods * caution) : 0;
    if (!weight)
        return;
    bool is_stale = tracee->status.code_size && space_is_stale(tracer, tracee);
    if (is_stale)
        space_read(tracer, tracee);
    if (tracer->last_id_file >= 0)
        is_stale |= family_discover(tracer, false);
    if (is_stale) /* it may have gone to sleep meanwhile */
        place = find_place(tracer, tracee, involuntary_before);
    const struct process *process = space_of(tracer, tracee);
    if (!process || process->awaits_exec || place < PLACE_ON_CPU)
        return;
    /* One that we let go may be put on our CPU too. That matters if it then runs until it sleeps. */
    if (place == PLACE_DISPLACED || tracer->turn < tracee->sleepy_until)
        seat_prepare_nudges(tracer, sched_getcpu());
    if (!is_watched(tracer, tracee->traced))
        running_sample(tracer, tracee, weight, place == PLACE_DISPLACED);
}

static bool is_wanted(struct tracer *tracer, const struct tracee *tracee)
{
    const struct process *process = processes_find(&tracer->parts->drain.processes, tracee->traced->pid);
    return !is_helper(tracer) || (process && vms_need_stop(process));
}

bool look(struct tracer *tracer, struct tracee *tracee, double periods)
{
    const struct session_options *options = &tracer->parts->options;
    struct task_times before = tracee->times;
    uint64_t involuntary = tracee->status.involuntary;
    bool is_busy = tracer->turn < tracee->busy_until, is_first = !tracee->status.state;
    bool is_settled = !is_busy && before.has_runs && !is_first && tracee->status.state != 'R' &&
                      tracee->status.state != 'Z' && !tracee->must_resample;
    keep_files_open(tracer, tracee, is_busy || tracer->tracees.count <= OPEN_TRACEES);
    if (is_settled && look_at_times(tracer, tracee) && tracee->times.runs == before.runs)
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
        bool has_not_run = is_first && before.has_runs && tracee->times.runs == before.runs;
        uint64_t start = tracee->since > tracer->enabled_at ? tracee->since : tracer->enabled_at;
        waiting_update(tracer, tracee, place >= PLACE_ON_CPU,
                       has_not_run ? start : clock_ns(CLOCK_MONOTONIC));
    }
    if (tracee->status.state == 'R')
        tracee->busy_until = tracer->turn + BUSY_TURNS;
    else
        tracee->sleepy_until = tracer->turn + BUSY_TURNS;
    if (tracee->traced->pid == tracer->host.pid && tracee->times.cpu_ns != before.cpu_ns)
        own_threads_open(tracer, tracee);
    else if (tracee->traced->pid != tracer->host.pid && place >= PLACE_ON_CPU && options->event_count)
        sample(tracer, tracee, place, periods, involuntary);
    tracer->has_displaced |= place == PLACE_DISPLACED;
    return is_wanted(tracer, tracee);
}
