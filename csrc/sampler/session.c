#include "sampler/session.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "sampler/spans.h"
#include "sampler/targets.h"

#define DRAIN_STACK_SIZE (1 << 20)
#define MAINTENANCE_NS (500 * NS_PER_MS)
#define SHORTEST_REST_NS (500 * 1000ULL)

struct session {
    struct machinery machinery;
    struct backend *backend;
    struct targets targets;
    pthread_mutex_t lock; /* over all of the above, and the two below */
    bool enabled;
    uint64_t next_maintenance;

    pthread_t thread;
    bool has_thread;
    sem_t started;
    int quit, ready; /* eventfds: to the drain thread, and from it */
    atomic_bool ended, announced, has_files;
};

static void announce(struct session *session)
{
    if (!atomic_exchange(&session->announced, true))
        eventfd_write(session->ready, 1);
}

static uint64_t drain(struct session *session)
{
    struct machinery *machinery = &session->machinery;
    struct engine *engine = &machinery->engine;
    uint64_t now = clock_ns(CLOCK_MONOTONIC), before = engine->counts.samples;
    uint64_t reached = session->backend->drain(session->backend, now);
    changes_apply(&machinery->changes, reached);
    changes_recover(&machinery->changes);
    marks_tag(&engine->marks, 0, reached); /* marks pile up unless they are passed */
    session->has_files = engine->new_files.count;
    if ((machinery->options.queue && engine->counts.samples > before) || session->has_files)
        announce(session);
    return now;
}

static void maintain(struct session *session, uint64_t now)
{
    struct machinery *machinery = &session->machinery;
    session->next_maintenance = now + MAINTENANCE_NS;
    for (size_t cpu = 0; cpu < machinery->cpus.count; cpu++) {
        if (hotplug_returned(&machinery->hotplug, cpu)) {
            event_set_revive(&machinery->changes.events, cpu);
            event_set_revive(&session->backend->events, cpu);
            machinery->changes.must_rescan |= session->targets.endless || session->targets.is_crowded;
        }
    }
    session->backend->maintain(session->backend);
    processes_sweep(&machinery->engine.processes, now);
}

static void work(struct session *session)
{
    pthread_mutex_lock(&session->lock);
    if (session->backend) {
        /* Looked at before the drain, so that the end is never announced ahead of the last samples. */
        bool gone = targets_are_gone(&session->targets);
        uint64_t now = drain(session);
        if (gone && !session->ended) {
            session->ended = true;
            eventfd_write(session->ready, 1);
        }
        if (now >= session->next_maintenance)
            maintain(session, now);
    }
    pthread_mutex_unlock(&session->lock);
}

static void *drain_thread(void *argument)
{
    struct session *session = argument;
    struct machinery *machinery = &session->machinery;
    pthread_setname_np(pthread_self(), DRAIN_NAME);
    machinery->drain_tid = gettid();
    sem_post(&session->started);
    for (uint64_t rested = 0;;) {
        struct epoll_event events[64];
        bool someone_exited = false;
        int count =
            epoll_wait(machinery->epoll, events, ARRAY_LENGTH(events), machinery->options.interval_ms);
        for (int i = 0; i < count; i++) {
            if (events[i].data.u32 == WAKE_TO_QUIT)
                return NULL;
            someone_exited |= events[i].data.u32 == WAKE_FOR_EXIT;
        }
        /* Each mapping wakes us, and they come in bursts: take a burst in one go. */
        uint64_t now = clock_ns(CLOCK_MONOTONIC);
        if (now < rested && !someone_exited)
            nanosleep(&(struct timespec){.tv_nsec = (long)(rested - now)}, NULL);
        rested = clock_ns(CLOCK_MONOTONIC) + SHORTEST_REST_NS;
        work(session);
    }
}

/* The host's signals are none of this thread's business. */
static int start_thread(struct session *session, struct error *error)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, DRAIN_STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = pthread_create(&session->thread, &attributes, drain_thread, session);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if ((errno = result))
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

static int set_up(struct session *session, struct error *error)
{
    struct machinery *machinery = &session->machinery;
    if (check_proc(error) < 0)
        return -1;
    if (!file_read_cpus("/sys/devices/system/cpu/present", &machinery->cpus) || !machinery->cpus.count)
        return error_errno(error, "cannot read /sys/devices/system/cpu/present");
    if (!engine_init(&machinery->engine, &machinery->options))
        return error_no_memory(error);
    struct epoll_event wanted = {.events = EPOLLIN, .data.u32 = WAKE_TO_QUIT};
    if ((machinery->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (session->quit = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (session->ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        epoll_ctl(machinery->epoll, EPOLL_CTL_ADD, session->quit, &wanted) < 0)
        return error_errno(error, "cannot set up a session");
    if (start_thread(session, error) < 0)
        return -1;
    struct backend *backend = NULL;
    int result =
        (machinery->options.use_bpf ? bpf_backend_open : perf_backend_open)(&backend, machinery, error);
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
    session->machinery.options = *options;
    session->machinery.epoll = session->quit = session->ready = -1;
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
    struct machinery *machinery = &session->machinery;
    if (session->has_thread) {
        eventfd_write(session->quit, 1);
        pthread_join(session->thread, NULL);
    }
    if (session->backend)
        session->backend->close(session->backend);
    changes_close(&machinery->changes);
    hotplug_close(&machinery->hotplug);
    targets_close(&session->targets);
    engine_free(&machinery->engine);
    file_close(&machinery->epoll);
    file_close(&session->quit);
    file_close(&session->ready);
    free(machinery->cpus.items);
    sem_destroy(&session->started);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

int session_add(struct session *session, const struct target *target, struct error *error)
{
    pthread_mutex_lock(&session->lock);
    drain(session);
    int result = targets_add(&session->targets, &session->machinery, session->backend, target, error);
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
    if (!session->machinery.options.use_bpf || !session->machinery.options.probes)
        return error_set(error, EINVAL, "this session was not opened for probes");
    pthread_mutex_lock(&session->lock);
    int result = bpf_backend_add_probe(session->backend, probe, error);
    pthread_mutex_unlock(&session->lock);
    return result;
}

struct object *session_next_file(struct session *session)
{
    struct engine *engine = &session->machinery.engine;
    if (!atomic_load(&session->has_files))
        return NULL;
    pthread_mutex_lock(&session->lock);
    struct object *object =
        engine->new_files.count ? engine->new_files.items[--engine->new_files.count] : NULL;
    session->has_files = engine->new_files.count;
    pthread_mutex_unlock(&session->lock);
    return object;
}

static void flush_spans(struct session *session, uint64_t now)
{
    if (session->machinery.options.blocked)
        spans_flush(&session->machinery.engine, now, bpf_backend_shared(session->backend)->last_lost_end);
}

int session_enable(struct session *session, bool enabled, struct error *error)
{
    pthread_mutex_lock(&session->lock);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    int result = session->backend->enable(session->backend, enabled, error);
    session->enabled = enabled;
    if (!enabled) {
        drain(session);
        flush_spans(session, now);
        spans_drop(&session->machinery.engine);
    }
    pthread_mutex_unlock(&session->lock);
    return result;
}

int session_set_rate(struct session *session, uint64_t value, bool is_frequency, struct error *error)
{
    struct perf_event_attr *event = &session->machinery.options.event;
    pthread_mutex_lock(&session->lock);
    drain(session);
    struct perf_event_attr before = *event;
    event->freq = is_frequency;
    event->sample_period = value; /* which shares its place with the frequency */
    int result = session->backend->set_rate(session->backend, error);
    if (result < 0)
        *event = before;
    pthread_mutex_unlock(&session->lock);
    return result;
}

bool session_set_filter(struct session *session, const struct task_filter *filter)
{
    if (!session->machinery.options.use_bpf)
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
    session->machinery.options.totals = session->machinery.options.timeline = false;
    session->machinery.options.queue = queue;
    pthread_mutex_unlock(&session->lock);
}

bool session_mark(struct session *session, uint32_t tag)
{
    return marks_add(&session->machinery.engine.marks, tag);
}

void session_flush(struct session *session)
{
    pthread_mutex_lock(&session->lock);
    flush_spans(session, drain(session));
    pthread_mutex_unlock(&session->lock);
}

struct ledger *session_ledger(struct session *session)
{
    /* Only this thread replaces it. */
    return ledger_ref(session->machinery.engine.ledger);
}

static void count(struct session *session, struct session_counts *counts)
{
    const struct engine *engine = &session->machinery.engine;
    clockid_t clock;
    *counts = engine->counts;
    session->backend->count(session->backend, counts);
    counts->taken -= engine->skipped;
    counts->unopened = engine->processes.images.out_of_descriptors;
    counts->drain_ns = pthread_getcpuclockid(session->thread, &clock) == 0 ? clock_ns(clock) : 0;
}

bool session_cut(struct session *session, struct session_counts *counts)
{
    pthread_mutex_lock(&session->lock);
    flush_spans(session, drain(session));
    count(session, counts);
    bool done = engine_cut(&session->machinery.engine);
    pthread_mutex_unlock(&session->lock);
    return done;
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
