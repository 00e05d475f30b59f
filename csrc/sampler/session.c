#include "sampler/session.h"

#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "perf/dither.h"
#include "process/tasks.h"
#include "sampler/pending.h"
#include "sampler/targets.h"

#define LONGEST_DETECTION_NS (10 * NS_PER_SECOND) /* it takes milliseconds, but on a starved machine */
#define MAINTENANCE_NS (500 * NS_PER_MS)
#define LAST_STOPS_MS 100
#define SHORTEST_REST_NS (500 * 1000ULL)

struct session {
    struct session_parts parts;
    struct backend *backend;
    struct targets targets;
    pthread_mutex_t lock; /* over all of the above, and the five below */
    bool enabled, has_new_vms;
    uint64_t next_maintenance, rate_set_at, samples_seen;

    pthread_t thread;
    bool has_thread;
    sem_t started;
    int wake, ready; /* eventfds: to the drain thread, and from it */
    atomic_bool must_quit, ended, announced, has_files;
};

static void announce(struct session *session)
{
    if (!atomic_exchange(&session->announced, true))
        eventfd_write(session->ready, 1);
}

static uint64_t catch_up(struct session *session)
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

/* True if a VM may be about to run: it starts within a millisecond of its exec. */
static bool work(struct session *session)
{
    pthread_mutex_lock(&session->lock);
    if (session->backend) {
        /* Looked at before the drain, so that the end is never announced ahead of the last samples. */
        bool gone = targets_are_gone(&session->targets);
        uint64_t now = catch_up(session);
        if (gone && !session->ended) {
            session->ended = true;
            eventfd_write(session->ready, 1);
        }
        if (now >= session->next_maintenance || session->has_new_vms)
            look_again_at_waits(session);
        if (now >= session->next_maintenance)
            maintain(session, now);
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

static void *drain_thread(void *argument)
{
    struct session *session = argument;
    struct session_parts *parts = &session->parts;
    pthread_setname_np(pthread_self(), OWN_THREAD_NAME);
    parts->drain_tid = gettid();
    sem_post(&session->started);
    for (uint64_t rested = 0, due = 0;;) {
        struct epoll_event events[64];
        bool someone_exited = false, has_tick = false;
        int count = epoll_wait(parts->epoll, events, ARRAY_LENGTH(events), parts->options.interval_ms);
        for (int i = 0; i < count; i++) {
            if (events[i].data.u32 == WAKE_BY_THREAD)
                eventfd_read(session->wake, &(eventfd_t){0});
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
        if (now < rested && !someone_exited && !holds)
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

static int start_drain(struct session *session, struct error *error)
{
    if ((errno = thread_start(&session->thread, drain_thread, session)))
        return error_errno(error, "cannot start the drain thread");
    session->has_thread = true;
    while (sem_wait(&session->started) < 0) {
    }
    return 0;
}

static int check_proc(struct error *error)
{
    char link[32] = "";
    if (readlink("/proc/self", link, sizeof link - 1) < 0 && errno != ENOENT)
        return error_errno(error, "cannot read /proc/self");
    if (strtol(link, NULL, 10) == getpid())
        return 0;
    return error_set(error, ENOENT, "/proc is not that of this PID namespace: mount one that is");
}

static backend_opener *const openers[] = {[BACKEND_BPF] = bpf_backend_open,
                                          [BACKEND_PERF] = perf_backend_open,
                                          [BACKEND_PTRACE] = ptrace_backend_open};

static int set_up(struct session *session, struct error *error)
{
    struct session_parts *parts = &session->parts;
    if (check_proc(error) < 0)
        return -1;
    if (!file_read_cpus("/sys/devices/system/cpu/present", &parts->cpus) || !parts->cpus.count)
        return error_errno(error, "cannot read /sys/devices/system/cpu/present");
    if (!drain_init(&parts->drain, &parts->options))
        return error_no_memory(error);
    struct epoll_event wanted = {.events = EPOLLIN, .data.u32 = WAKE_BY_THREAD};
    if ((parts->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 || (session->wake = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (session->ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        epoll_ctl(parts->epoll, EPOLL_CTL_ADD, session->wake, &wanted) < 0)
        return error_errno(error, "cannot set up a session");
    if (start_drain(session, error) < 0)
        return -1;
    struct backend *backend = NULL;
    int result = openers[parts->options.backend](&backend, parts, error);
    parts->drain.vms.detector.wake = session->wake;
    if (result == 0 && parts->options.runtime && (errno = detector_start(&parts->drain.vms.detector)))
        result = error_errno(error, "cannot start a thread");
    if (result < 0 && backend)
        backend->close(backend);
    pthread_mutex_lock(&session->lock);
    session->backend = result < 0 ? NULL : backend;
    pthread_mutex_unlock(&session->lock);
    return result;
}

struct session *session_open(const struct session_options *options, struct error *error)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session) {
        error_no_memory(error);
        return NULL;
    }
    session->parts.options = *options;
    memcpy(session->parts.firing, options->events, sizeof options->events);
    session->parts.epoll = session->wake = session->ready = -1;
    pthread_mutex_init(&session->lock, NULL);
    sem_init(&session->started, 0, 0);
    if (set_up(session, error) == 0)
        return session;
    session_close(session);
    return NULL;
}

void session_close(struct session *session)
{
    if (!session)
        return;
    struct session_parts *parts = &session->parts;
    if (session->has_thread) {
        session->must_quit = true;
        eventfd_write(session->wake, 1);
        pthread_join(session->thread, NULL);
    }
    detector_stop(&parts->drain.vms.detector);
    if (session->backend)
        session->backend->close(session->backend);
    changes_close(&parts->changes);
    hotplug_close(&parts->hotplug);
    targets_close(&session->targets);
    pending_drop(&parts->drain);
    drain_free(&parts->drain);
    file_close(&parts->epoll);
    file_close(&session->wake);
    file_close(&session->ready);
    free(parts->cpus.items);
    sem_destroy(&session->started);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

int session_add(struct session *session, const struct target *target, struct error *error)
{
    pthread_mutex_lock(&session->lock);
    catch_up(session);
    int result = targets_add(&session->targets, &session->parts, session->backend, target, error);
    if (result == 0 && session->enabled)
        result = session->backend->enable(session->backend, true, error);
    session->ended = targets_are_gone(&session->targets);
    if (session->ended)
        eventfd_write(session->ready, 1);
    pthread_mutex_unlock(&session->lock);
    return result;
}

int session_add_probe(struct session *session, const struct probe *probe, struct error *error)
{
    if (session->parts.options.backend != BACKEND_BPF || !session->parts.options.probes)
        return error_set(error, EINVAL, "this session was not opened for probes");
    pthread_mutex_lock(&session->lock);
    int result = bpf_backend_add_probe(session->backend, probe, error);
    pthread_mutex_unlock(&session->lock);
    return result;
}

bool session_add_scope_body(struct session *session, const struct scope_body *body)
{
    pthread_mutex_lock(&session->lock);
    bool is_added = vector_push(&session->parts.drain.scope_bodies, *body);
    pthread_mutex_unlock(&session->lock);
    return is_added;
}

int session_add_plan(struct session *session, __u32 key, const struct capture_plan *plan, struct error *error)
{
    const struct session_options *options = &session->parts.options;
    size_t event = (key >> 16) - 1;
    if (options->backend == BACKEND_BPF && options->values)
        return bpf_backend_add_plan(session->backend, key, plan, error);
    if (options->backend != BACKEND_PERF || event >= options->event_count)
        return error_set(error, EINVAL, "this session was not opened for that plan");
    pthread_mutex_lock(&session->lock);
    perf_backend_add_plan(session->backend, event, plan);
    pthread_mutex_unlock(&session->lock);
    return 0;
}

int session_add_tracepoint(struct session *session, __u64 id, __u64 cookie, struct error *error)
{
    if (session->parts.options.backend != BACKEND_BPF)
        return error_set(error, EINVAL, "a glob of tracepoints needs the BPF back end");
    return bpf_backend_add_tracepoint(session->backend, id, cookie, error);
}

struct object *session_next_file(struct session *session)
{
    struct drain *drain = &session->parts.drain;
    if (!atomic_load(&session->has_files))
        return NULL;
    pthread_mutex_lock(&session->lock);
    struct object *object = drain->new_files.count ? drain->new_files.items[--drain->new_files.count] : NULL;
    session->has_files = drain->new_files.count;
    pthread_mutex_unlock(&session->lock);
    return object;
}

static void flush_waits(struct session *session, uint64_t now)
{
    bool may_lose_ends = session->parts.options.backend == BACKEND_BPF;
    if (session->parts.options.blocked)
        pending_flush(&session->parts.drain, now,
                      may_lose_ends ? bpf_backend_shared(session->backend)->last_lost_end : 0);
}

int session_enable(struct session *session, bool enabled, struct error *error)
{
    struct drain *drain = &session->parts.drain;
    if (enabled) /* so that the first samples of a running process have its VMs' frames */
        detector_wait(&drain->vms.detector, LONGEST_DETECTION_NS);
    pthread_mutex_lock(&session->lock);
    vms_catch_up(&drain->vms, &drain->processes);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    int result = session->backend->enable(session->backend, enabled, error);
    session->enabled = enabled;
    if (!enabled) {
        catch_up(session);
        flush_waits(session, now);
        pending_drop(&session->parts.drain);
    }
    pthread_mutex_unlock(&session->lock);
    return result;
}

int session_set_rate(struct session *session, size_t index, struct rate rate, struct error *error)
{
    struct perf_event_attr *asked = &session->parts.options.events[index],
                           *firing = &session->parts.firing[index];
    pthread_mutex_lock(&session->lock);
    uint64_t now = catch_up(session);
    struct perf_event_attr asked_before = *asked, firing_before = *firing;
    asked->freq = rate.is_frequency;
    asked->sample_period = rate.value; /* which shares its place with the frequency */
    bool keeps_firing = session->enabled && event_is_clock(asked) && !asked->freq && !firing->freq &&
                        asked->sample_period >= firing->sample_period;
    if (!keeps_firing)
        *firing = *asked;
    int result = session->backend->set_rate(session->backend, !keeps_firing, error);
    if (result < 0) {
        *asked = asked_before;
        *firing = firing_before;
    }
    session->rate_set_at = now;
    pthread_mutex_unlock(&session->lock);
    return result;
}

bool session_set_filter(struct session *session, const struct task_filter *filter)
{
    if (session->parts.options.backend != BACKEND_BPF)
        return false;
    struct shared *shared = bpf_backend_shared(session->backend);
    uint32_t idle = shared->filter == 1;
    if (filter)
        shared->filters[idle] = *filter;
    __atomic_store_n(&shared->filter, filter ? idle + 1 : 0, __ATOMIC_RELEASE);
    return true;
}

void session_hand_over(struct session *session, size_t queue)
{
    pthread_mutex_lock(&session->lock);
    session->parts.options.keep = session->parts.options.timeline = false;
    session->parts.options.queue = queue;
    pthread_mutex_unlock(&session->lock);
}

bool session_set_scope(struct session *session, uint32_t scope)
{
    return scopes_set(&session->parts.drain.scopes, scope);
}

void session_flush(struct session *session)
{
    pthread_mutex_lock(&session->lock);
    flush_waits(session, catch_up(session));
    pthread_mutex_unlock(&session->lock);
}

struct totals *session_totals(struct session *session)
{
    /* Only this thread replaces them. */
    return totals_ref(session->parts.drain.totals);
}

static void count(struct session *session, struct session_counts *counts)
{
    const struct drain *drain = &session->parts.drain;
    clockid_t clock;
    *counts = drain->counts;
    session->backend->count(session->backend, counts);
    counts->taken -= drain->skipped;
    counts->unopened = drain->processes.images.out_of_descriptors;
    counts->drain_ns += pthread_getcpuclockid(session->thread, &clock) == 0 ? clock_ns(clock) : 0;
    counts->drain_ns += drain->vms.detector.cpu_ns;
}

bool session_cut(struct session *session, struct session_counts *counts)
{
    struct totals *next = totals_new();
    if (!next)
        return false;
    pthread_mutex_lock(&session->lock);
    flush_waits(session, catch_up(session));
    count(session, counts);
    pending_move(&session->parts.drain, next);
    drain_cut(&session->parts.drain, next);
    pthread_mutex_unlock(&session->lock);
    return true;
}

void session_count(struct session *session, struct session_counts *counts)
{
    pthread_mutex_lock(&session->lock);
    count(session, counts);
    pthread_mutex_unlock(&session->lock);
}

int session_fd(const struct session *session)
{
    return session->ready;
}

bool session_poll(struct session *session)
{
    eventfd_t count;
    eventfd_read(session->ready, &count);
    session->announced = false;
    bool ended = session->ended;
    if (ended)
        eventfd_write(session->ready, 1); /* the end stays readable */
    return ended;
}
