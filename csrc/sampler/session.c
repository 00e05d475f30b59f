#include "sampler/session.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "perf/dither.h"
#include "sampler/loop.h"
#include "sampler/pending.h"

#define MANY_STACKS                                                                                          \
    10000 /* past which their hashes are not kept through a stop, for the profile to have the memory */
#define LONGEST_DETECTION_NS (10 * NS_PER_SECOND) /* it takes milliseconds, but on a starved machine */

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
    if ((parts->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 || (parts->wake = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (session->ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        epoll_ctl(parts->epoll, EPOLL_CTL_ADD, parts->wake, &wanted) < 0)
        return error_errno(error, "cannot set up a session");
    if (loop_start(session, error) < 0)
        return -1;
    struct backend *backend = NULL;
    int result = openers[parts->options.backend](&backend, parts, error);
    parts->drain.vms.detector.wake = parts->wake;
    if (result == 0 && parts->options.runtime && (errno = detector_start(&parts->drain.vms.detector)))
        result = error_errno(error, "cannot start a thread");
    if (result == 0 && parts->options.coroutines &&
        !(session->watcher = watcher_start(&parts->drain, &session->lock)))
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
    session->parts.epoll = session->parts.wake = session->ready = -1;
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
    watcher_stop(session->watcher);
    if (session->has_thread) {
        session->must_quit = true;
        eventfd_write(parts->wake, 1);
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
    file_close(&parts->wake);
    file_close(&session->ready);
    free(parts->cpus.items);
    sem_destroy(&session->started);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

int session_add(struct session *session, const struct target *target, struct error *error)
{
    pthread_mutex_lock(&session->lock);
    loop_catch_up(session);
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
    if (session->watcher)
        watcher_flush(session->watcher, now);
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
    if (session->watcher)
        watcher_enable(session->watcher, enabled);
    if (!enabled) {
        loop_catch_up(session);
        flush_waits(session, now);
        pending_drop(&session->parts.drain);
        if (drain->seen.count > MANY_STACKS)
            table_clear(&drain->seen);
    }
    pthread_mutex_unlock(&session->lock);
    return result;
}

int session_inspect(struct session *session, struct inspection *inspection, struct error *error)
{
    struct drain *drain = &session->parts.drain;
    detector_wait(&drain->vms.detector, LONGEST_DETECTION_NS);
    pthread_mutex_lock(&session->lock);
    vms_catch_up(&drain->vms, &drain->processes);
    int result = inspect(inspection, drain, error);
    pthread_mutex_unlock(&session->lock);
    return result;
}

int session_set_rate(struct session *session, size_t index, struct rate rate, struct error *error)
{
    struct perf_event_attr *asked = &session->parts.options.events[index],
                           *firing = &session->parts.firing[index];
    pthread_mutex_lock(&session->lock);
    uint64_t now = loop_catch_up(session);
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
    flush_waits(session, loop_catch_up(session));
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
    flush_waits(session, loop_catch_up(session));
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

struct allocations_outcome session_settle_blocks(struct session *session)
{
    struct allocations_outcome outcome = {0};
    pthread_mutex_lock(&session->lock);
    if (session->parts.options.backend == BACKEND_BPF && bpf_backend_allocations(session->backend)) {
        loop_catch_up(session);
        outcome = allocations_settle(bpf_backend_allocations(session->backend));
    }
    pthread_mutex_unlock(&session->lock);
    return outcome;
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
