#include "sampler/loop.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "perf/dither.h"
#include "process/tasks.h"
#include "sampler/pending.h"

#define MAINTENANCE_NS (500 * NS_PER_MS)
#define LAST_STOPS_MS 100
#define SHORTEST_REST_NS (500 * 1000ULL)
#define ROUTINE_CHANGES 64
#define ROUTINE_INTERVAL_MS 15

static void announce(struct session *session)
{
    if (!atomic_exchange(&session->announced, true))
        eventfd_write(session->ready, 1);
}

uint64_t loop_catch_up(struct session *session)
{
    struct session_parts *parts = &session->parts;
    struct drain *drain = &parts->drain;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    session->has_new_vms |= vms_catch_up(&drain->vms, &drain->processes);
    uint64_t reached = session->backend->read(session->backend, now);
    changes_apply(&parts->changes, reached);
    changes_recover(&parts->changes);
    scopes_at(&drain->scopes, 0, reached); /* changes pile up unless they are passed */
    session->has_files = drain->new_files.count;
    if ((parts->options.queue && drain->counts.samples > session->samples_seen) || session->has_files)
        announce(session);
    session->samples_seen = drain->counts.samples;
    return now;
}

static void slow_down(struct session *session, uint64_t now)
{
    for (size_t i = 0; i < session->parts.options.event_count; i++) {
        __u64 *period = &session->parts.firing[i].sample_period, before = *period;
        struct error ignored; /* it goes on as it was */
        *period =
            eased_period(before, session->parts.options.events[i].sample_period, now - session->rate_set_at);
        if (*period != before && session->backend->set_rate(session->backend, true, &ignored) < 0)
            *period = before;
    }
}

static void maintain(struct session *session, uint64_t now)
{
    struct session_parts *parts = &session->parts;
    session->next_maintenance = now + MAINTENANCE_NS;
    for (size_t cpu = 0; cpu < parts->cpus.count; cpu++) {
        if (hotplug_returned(&parts->hotplug, cpu)) {
            event_set_revive(&parts->changes.events, cpu);
            for (size_t i = 0; i < parts->options.event_count; i++)
                event_set_revive(&session->backend->events[i], cpu);
            parts->changes.must_rescan |= session->targets.endless || session->targets.is_crowded;
        }
    }
    slow_down(session, now);
    session->backend->maintain(session->backend);
    detector_retry(&parts->drain.vms.detector);
    processes_sweep(&parts->drain.processes, now);
}

static void look_again_at_waits(struct session *session)
{
    session->has_new_vms = false;
    if (session->parts.options.blocked && session->enabled && pending_has_early_wait(&session->parts.drain))
        session->backend->survey(session->backend);
}

/*
 * Processes that come and go with the same few files need no haste. On the BPF back end one that has
 * something new still wakes us, with its first sample.
 */
static void notice_routine(struct session *session)
{
    const struct session_parts *parts = &session->parts;
    const struct session_options *options = &parts->options;
    __typeof__(session->routine) *routine = &session->routine;
    uint64_t changes = parts->changes.collected;
    if (parts->drain.novelties != routine->novelties)
        routine->changes_at_novelty = changes;
    bool holds = options->backend == BACKEND_BPF && !options->probes && !options->with_address &&
                 !parts->drain.vms.files_found && !parts->drain.has_replaced_code &&
                 changes - routine->changes_at_novelty >= ROUTINE_CHANGES;
    if (changes != routine->changes)
        routine->changed_at = clock_ns(CLOCK_MONOTONIC);
    else if (clock_ns(CLOCK_MONOTONIC) - routine->changed_at > 4 * ROUTINE_INTERVAL_MS * NS_PER_MS)
        holds = false;
    if (holds != routine->holds) {
        bpf_backend_shared(session->backend)->is_routine = holds;
        cpu_rings_watch(&parts->changes.rings, parts->epoll, !holds);
    }
    routine->changes = changes;
    routine->novelties = parts->drain.novelties;
    routine->holds = holds;
}

/* True if a VM may be about to run: it starts within a millisecond of its exec. */
static bool work(struct session *session)
{
    pthread_mutex_lock(&session->lock);
    if (session->backend) {
        /* Looked at before the drain, so that the end is never announced ahead of the last samples. */
        bool gone = targets_are_gone(&session->targets);
        uint64_t now = loop_catch_up(session);
        if (gone && !session->ended) {
            session->ended = true;
            eventfd_write(session->ready, 1);
        }
        if (now >= session->next_maintenance || session->has_new_vms)
            look_again_at_waits(session);
        if (now >= session->next_maintenance)
            maintain(session, now);
        notice_routine(session);
    }
    bool expects_vm = session->parts.drain.vms.files_found && !session->parts.options.wide;
    pthread_mutex_unlock(&session->lock);
    return expects_vm;
}

/* True if a thread is still to be let go. */
static bool tick(struct session *session, bool is_last)
{
    pthread_mutex_lock(&session->lock);
    struct backend *backend = session->backend;
    bool holds = backend && backend->tick && backend->tick(backend, is_last);
    pthread_mutex_unlock(&session->lock);
    return holds;
}

/*
 * Among a thousand busy threads a fair share is too little to keep the rings from filling. It needs a
 * privilege, and a user who has made prof nice has chosen otherwise. A tracer is not to displace its targets
 * more than it does.
 */
static void take_precedence(const struct session_options *options)
{
    enum { FOREMOST = -20 };
    if (options->backend != BACKEND_PTRACE && !options->may_stop && getpriority(PRIO_PROCESS, 0) <= 0)
        setpriority(PRIO_PROCESS, 0, FOREMOST);
}

static void *drain_thread(void *argument)
{
    struct session *session = argument;
    struct session_parts *parts = &session->parts;
    pthread_setname_np(pthread_self(), OWN_THREAD_NAME);
    parts->drain_tid = gettid();
    take_precedence(&parts->options);
    sem_post(&session->started);
    for (uint64_t rested = 0, due = 0;;) {
        struct epoll_event events[64];
        bool someone_exited = false, has_tick = false;
        int interval = parts->options.interval_ms;
        interval = session->routine.holds && interval > ROUTINE_INTERVAL_MS ? ROUTINE_INTERVAL_MS : interval;
        int count = epoll_wait(parts->epoll, events, ARRAY_LENGTH(events), interval);
        for (int i = 0; i < count; i++) {
            if (events[i].data.u32 == WAKE_BY_THREAD)
                eventfd_read(parts->wake, &(eventfd_t){0});
            someone_exited |= events[i].data.u32 == WAKE_FOR_EXIT;
            has_tick |= events[i].data.u32 == WAKE_FOR_TICK;
        }
        if (session->must_quit)
            break;
        bool holds = has_tick && tick(session, false);
        uint64_t now = clock_ns(CLOCK_MONOTONIC);
        if (has_tick && count == 1 && now < due)
            continue;
        /* Each mapping wakes us, and they come in bursts: take a burst in one go. */
        if (now < rested && !someone_exited && !holds &&
            !parts->options.blocks) /* whose targets wait for us */
            nanosleep(&(struct timespec){.tv_nsec = (long)(rested - now)}, NULL);
        now = clock_ns(CLOCK_MONOTONIC);
        rested = now + (work(session) ? SHORTEST_REST_NS / 8 : SHORTEST_REST_NS);
        due = now + (uint64_t)parts->options.interval_ms * NS_PER_MS;
    }
    /* The kernel lets go of them when this thread ends, but repairs no system call. */
    for (int waited = 0; tick(session, true) && waited < LAST_STOPS_MS; waited++)
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
    return NULL;
}

int loop_start(struct session *session, struct error *error)
{
    if ((errno = thread_start(&session->thread, drain_thread, session)))
        return error_errno(error, "cannot start the drain thread");
    session->has_thread = true;
    while (sem_wait(&session->started) < 0) {
    }
    return 0;
}
