/* Sampling with BPF: an event on each CPU, and a program that drops other tasks and walks the targets'
 * stacks. */
#include <bpf/bpf.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "perf/dither.h"
#include "perf/open.h"
#include "process/tasks.h"
#include "sampler/allocations/allocations.h"
#include "sampler/backend.h"
#include "sampler/bpf/probes.h"
#include "sampler/bpf/ring.h"
#include "sampler/bpf/upload.h"
#include "sampler/bpf/walkers.h"
#include "sampler/intake.h"
#include "sampler/pending.h"

#define TICKS_OF_ONE_PERIOD 256

struct bpf_backend {
    struct backend backend;
    struct session_parts *parts;
    struct bpf_programs programs;
    struct bpf_ring rings[MAX_RINGS];
    struct uploader uploader;
    struct walkers walkers; /* the detector's */
    struct probes probes;
    struct kernel_probes kernel_probes;
    struct allocations *allocations; /* may be NULL */
    int_list hooks;                  /* links, and the events of tracepoints */
    size_t cgroup_count;
    uint64_t changes_at_sweep, dithered_at[MAX_SAMPLED_EVENTS];
    struct perf_event_attr opened_as[MAX_SAMPLED_EVENTS];
    bool must_survey;
    struct raw_sample sample;
};

static int add_task(struct bpf_backend *self, pid_t id, __u32 flag, struct error *error)
{
    __u32 flags = 0;
    bpf_map_lookup_elem(self->programs.targets, &id, &flags);
    flags |= flag;
    self->programs.shared->threads |= flag == TARGET_THREAD;
    return bpf_map_update_elem(self->programs.targets, &id, &flags, BPF_ANY)
               ? error_errno(error, "cannot add task %d", id)
               : 0;
}

static int add_cgroup(struct bpf_backend *self, int folder, struct error *error)
{
    struct shared *shared = self->programs.shared;
    struct stat status;
    if (self->cgroup_count == MAX_FILTER_RANGES)
        return error_set(error, E2BIG, "a session takes at most %d cgroups", MAX_FILTER_RANGES);
    if (fstat(folder, &status) < 0)
        return error_errno(error, "cannot read the cgroup");
    shared->target_cgroups.ranges[self->cgroup_count].low = status.st_ino; /* which is its id */
    __atomic_store_n(&shared->target_cgroups.ranges[self->cgroup_count++].count, 1, __ATOMIC_RELEASE);
    shared->cgroups = 1;
    return 0;
}

static int add(struct backend *backend, const struct subject *subject, struct error *error)
{
    struct bpf_backend *self = (struct bpf_backend *)backend;
    if (probes_cover(&self->probes, subject, error) < 0)
        return -1;
    if (subject->kind == SUBJECT_THREAD && !subject->alone)
        return 0;
    self->must_survey = true;
    switch (subject->kind) {
    case SUBJECT_PROCESS:
        return add_task(self, subject->pid, TARGET_PROCESS, error);
    case SUBJECT_THREAD:
        return add_task(self, subject->tid, TARGET_THREAD, error);
    case SUBJECT_CGROUP:
        return add_cgroup(self, subject->cgroup, error);
    default:
        self->programs.shared->all = 1;
        return 0;
    }
}

static enum probe_role role_of(const struct bpf_backend *self, unsigned source)
{
    return self->allocations && source - SOURCE_PROBE < MAX_PROBES
               ? PROBE_ROLE_OF(self->probes.flags[source - SOURCE_PROBE])
               : ROLE_OF_SAMPLES;
}

static void take_record(struct bpf_backend *self, const void *data, size_t size, uint64_t *time)
{
    struct drain *drain = &self->parts->drain;
    struct raw_sample *sample = &self->sample;
    struct raw_end end;
    enum decoded decoded = sample_decode_bpf(data, size, sample, &end);
    if (decoded == DECODED_SAMPLE) {
        *time = sample->head.time;
        changes_apply(&self->parts->changes, *time);
        if (role_of(self, sample->head.source))
            allocations_take(self->allocations, role_of(self, sample->head.source), sample);
        else
            intake_record(drain, sample);
    } else if (decoded == DECODED_END && role_of(self, end.head.source)) {
        allocations_take_end(self->allocations, role_of(self, end.head.source), &end);
    } else if (decoded == DECODED_END) {
        pending_end(drain, &end);
    } else {
        drain->counts.lost[LOSS_MALFORMED]++;
    }
}

static uint64_t read_rings(struct backend *backend, uint64_t now)
{
    struct bpf_backend *self = (struct bpf_backend *)backend;
    uint64_t time = 0;
    size_t size, count = self->programs.ring_count;
    bool blocked = false;
    for (size_t i = 0; i < count; i++)
        bpf_ring_mark(&self->rings[i]);
    changes_collect(&self->parts->changes);
    /* Later records wait, as one before them may have reached another ring after its mark. */
    for (const void *data; (data = bpf_rings_next(self->rings, count, now, &size, &blocked));)
        take_record(self, data, size, &time);
    probes_keep_up(&self->probes, blocked ? time : now);
    if (self->allocations && allocations_read(self->allocations, blocked ? time : now, !blocked))
        eventfd_write(self->parts->wake, 1);
    return blocked ? time : now;
}

/* Starts a wait for each thread that is blocked already. */
static int survey(struct bpf_backend *self, struct error *error)
{
    int link = bpf_link_create(self->programs.fds[ON_EACH_TASK], 0, BPF_TRACE_ITER, NULL);
    int iterator = link < 0 ? -1 : bpf_iter_create(link);
    ssize_t got = -1;
    /* It writes a byte for each thread, so that reading pauses it while the ring is emptied. */
    char progress[16];
    while (iterator >= 0 &&
           ((got = read(iterator, progress, sizeof progress)) > 0 || (got < 0 && errno == EAGAIN)))
        read_rings(&self->backend, clock_ns(CLOCK_MONOTONIC));
    file_close(&iterator);
    file_close(&link);
    return got < 0 ? error_errno(error, "cannot look for blocked threads") : 0;
}

static int enable(struct backend *backend, bool enabled, struct error *error)
{
    struct bpf_backend *self = (struct bpf_backend *)backend;
    bool must_survey =
        enabled && self->parts->options.blocked && (self->must_survey || !self->programs.shared->enabled);
    self->programs.shared->enabled = enabled;
    if (self->allocations)
        allocations_enable(self->allocations, enabled);
    self->must_survey = false;
    for (size_t i = 0; i < self->parts->options.event_count; i++) {
        if (!event_set_enable(&backend->events[i], enabled))
            return error_errno(error, "cannot %s a perf event", enabled ? "start" : "stop");
    }
    return must_survey ? survey(self, error) : 0;
}

/* The program sees each occurrence, and keeps to the frequency itself. */
static bool is_paced(const struct perf_event_attr *attr)
{
    return attr->freq && attr->type == PERF_TYPE_SOFTWARE && !event_is_clock(attr);
}

static int open_event(struct bpf_backend *self, size_t index, struct event_set *set, struct error *error)
{
    struct session_parts *parts = self->parts;
    *set = (struct event_set){parts->firing[index],  &parts->cpus,
                              &parts->changes.rings, &self->programs.fds[ON_TICK],
                              .cookie = index,       .encodings = parts->options.encodings[index]};
    if (set->attr.type == PERF_TYPE_TRACEPOINT) /* whose program sees every hit */
        return 0;
    set->attr.sample_period = is_paced(&set->attr) ? 1 : dither_period(&set->attr);
    set->attr.freq &= !is_paced(&set->attr);
    changes_share_rings(&set->attr); /* for its throttle records */
    set->attr.sample_type |= parts->options.with_address >> index & 1 ? PERF_SAMPLE_ADDR : 0;
    /* A precise event's registers may not suit the stack, so the kernel walks it first, or refuses the
     * program. That also keeps Intel's PMU from saving up samples, which would come with a later stack. */
    set->attr.sample_type |= set->attr.precise_ip ? PERF_SAMPLE_CALLCHAIN : 0;
    set->attr.disabled = 1;
    set->attr.exclude_idle = set->attr.type == PERF_TYPE_SOFTWARE;
    return event_set_attach(set, -1, -1, error);
}

/* Changing the period of an open event would leave BPF programs seeing the old one. */
static int set_rate(struct backend *backend, bool must_reopen, struct error *error)
{
    struct bpf_backend *self = (struct bpf_backend *)backend;
    const struct session_options *options = &self->parts->options;
    struct shared *shared = self->programs.shared;
    struct event_set next[MAX_SAMPLED_EVENTS] = {0};
    bool is_new[MAX_SAMPLED_EVENTS] = {0};
    int result = 0;
    for (size_t i = 0; must_reopen && result == 0 && i < options->event_count; i++) {
        /* What happens between an old event and a new one is missed. */
        is_new[i] = memcmp(&self->opened_as[i], &self->parts->firing[i], sizeof *self->opened_as) != 0;
        result = is_new[i] ? open_event(self, i, &next[i], error) : 0;
    }
    for (size_t i = 0; i < options->event_count; i++) {
        struct event_set *set = &backend->events[i];
        if (result < 0) {
            event_set_close(&next[i]);
            continue;
        }
        if (is_new[i]) {
            self->opened_as[i] = self->parts->firing[i];
            event_set_close(set);
            *set = next[i];
            shared->rates[i].tick =
                event_is_clock(&set->attr) && !set->attr.freq ? set->attr.sample_period : 0;
            self->dithered_at[i] = clock_ns(CLOCK_MONOTONIC);
        }
        shared->rates[i].period = options->events[i].freq ? 0 : options->events[i].sample_period;
        shared->rates[i].interval =
            is_paced(&options->events[i]) ? NS_PER_SECOND / options->events[i].sample_freq : 0;
        event_set_enable(set, shared->enabled);
    }
    return result;
}

/* So that no period is in step for long. A change loses the part of a tick that has passed. */
static void dither(struct bpf_backend *self, size_t index)
{
    struct event_rate *rate = &self->programs.shared->rates[index];
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!rate->tick || (now - self->dithered_at[index]) / rate->tick < TICKS_OF_ONE_PERIOD)
        return;
    self->dithered_at[index] = now;
    rate->tick = dither_period(&self->parts->firing[index]);
    event_set_change_period(&self->backend.events[index], rate->tick);
}

/* The fork hook adds targets, but nothing in the kernel is late enough in an exit to remove them. */
static void maintain(struct backend *backend)
{
    struct bpf_backend *self = (struct bpf_backend *)backend;
    for (size_t i = 0; i < self->parts->options.event_count; i++)
        dither(self, i);
    if (self->changes_at_sweep == self->parts->changes.collected)
        return;
    self->changes_at_sweep = self->parts->changes.collected;
    int_list gone = {0};
    for (pid_t id, *last = NULL; bpf_map_get_next_key(self->programs.targets, last, &id) == 0; last = &id) {
        if (kill(id, 0) < 0 && errno == ESRCH && (gone.count >= 1 << 16 || !vector_push(&gone, id)))
            break;
    }
    for (size_t i = 0; i < gone.count; i++) {
        if (kill(gone.items[i], 0) < 0 && errno == ESRCH) /* ids are reused */
            bpf_map_delete_elem(self->programs.targets, &gone.items[i]);
    }
    free(gone.items);
}

static void count(struct backend *backend, struct session_counts *counts)
{
    bpf_programs_count(&((struct bpf_backend *)backend)->programs, counts);
    counts->sees_kernel = true;
}

static void close_backend(struct backend *backend)
{
    struct bpf_backend *self = (struct bpf_backend *)backend;
    if (self->programs.shared)
        self->programs.shared->enabled = 0;
    for (size_t i = 0; i < MAX_SAMPLED_EVENTS; i++)
        event_set_close(&backend->events[i]);
    for (size_t i = 0; i < self->hooks.count; i++)
        file_close(&self->hooks.items[i]);
    free(self->hooks.items);
    allocations_close(self->allocations);
    kernel_probes_close(&self->kernel_probes);
    probes_close(&self->probes);
    for (int i = 0; i < MAX_RINGS; i++)
        bpf_ring_unmap(&self->rings[i]);
    bpf_programs_close(&self->programs);
    free(self);
}

static bool keep_hook(struct bpf_backend *self, int fd)
{
    if (fd >= 0 && !vector_push(&self->hooks, fd))
        file_close(&fd);
    return fd >= 0;
}

int bpf_backend_add_tracepoint(struct backend *backend, __u64 id, __u64 cookie, struct error *error)
{
    struct bpf_backend *self = (struct bpf_backend *)backend;
    /* The program joins the tracepoint itself, so any one event will do for all tasks and CPUs. */
    struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT, .config = id};
    int event = perf_open(&attr, self->parts->drain_tid, -1, -1, 0), link = -1;
    if (!keep_hook(self, event))
        return event_error(error, &attr, -1);
    if (!event_attach_program(event, self->programs.fds[ON_TRACEPOINT], cookie, &link) ||
        (cookie && !keep_hook(self, link)))
        return error_errno(error, "cannot attach to that tracepoint");
    return 0;
}

static int attach_hooks(struct bpf_backend *self, struct error *error)
{
    const int *fds = self->programs.fds;
    static const enum program typed[] = {ON_SWITCH, ON_WAKE, ON_FIRST_WAKE, ON_WAKING};
    bool ok = keep_hook(self, bpf_raw_tracepoint_open("sched_process_fork", fds[ON_FORK]));
    for (size_t i = 0; ok && i < ARRAY_LENGTH(typed); i++)
        ok = fds[typed[i]] < 0 || keep_hook(self, bpf_raw_tracepoint_open(NULL, fds[typed[i]]));
    if (!ok)
        return error_errno(error, "cannot attach to the scheduler's tracepoints");
    const struct session_options *options = &self->parts->options;
    for (size_t i = 0; i < options->event_count; i++) {
        const struct perf_event_attr *event = &options->events[i];
        if (event->type == PERF_TYPE_TRACEPOINT && event->config &&
            bpf_backend_add_tracepoint(&self->backend, event->config, TRACEPOINT_COOKIE(i, 0), error) < 0)
            return -1;
    }
    return 0;
}

static bool load_walker(void *context, size_t runtime)
{
    struct bpf_backend *self = context;
    return walkers_load(&self->walkers, &self->programs, &self->kernel_probes, runtime);
}

static void survey_again(struct backend *backend)
{
    struct error ignored; /* the waits keep the stacks that they have */
    survey((struct bpf_backend *)backend, &ignored);
}

int bpf_backend_open(struct backend **backend, struct session_parts *parts, struct error *error)
{
    struct bpf_backend *self = calloc(1, sizeof *self);
    if (!self)
        return error_no_memory(error);
    *backend = &self->backend;
    self->backend = (struct backend){add,           enable,       set_rate,
                                     read_rings,    maintain,     count,
                                     close_backend, survey_again, .events = {{.cpus = NULL}}};
    self->parts = parts;
    probes_init(&self->probes, &self->programs, parts);
    if (bpf_programs_load(&self->programs, &parts->options, error) < 0)
        return -1;
    if (parts->options.blocks && !(self->allocations = allocations_open(&parts->drain, &parts->changes)))
        return error_no_memory(error);
    self->programs.shared->own_tid = (__u32)parts->drain_tid;
    uploader_init(&self->uploader, &self->programs, &parts->drain);
    parts->drain.vms.detector.prepare = load_walker;
    parts->drain.vms.detector.context = self;
    self->uploader.record = &self->sample.head;
    struct epoll_event wanted = {.events = EPOLLIN | EPOLLET};
    for (unsigned i = 0; i < self->programs.ring_count; i++) {
        if (!bpf_ring_map(&self->rings[i], self->programs.rings[i], self->programs.ring_size,
                          MAX_RECORD_BYTES) ||
            epoll_ctl(parts->epoll, EPOLL_CTL_ADD, self->programs.rings[i], &wanted) < 0)
            return error_errno(error, "cannot map a BPF ring");
    }
    if (changes_open(&parts->changes, &parts->drain, &parts->cpus, parts->drain_tid, parts->epoll, error) <
            0 ||
        attach_hooks(self, error) < 0 || hotplug_watch(&parts->hotplug, &parts->cpus, error) < 0)
        return -1;
    return set_rate(&self->backend, true, error);
}

int bpf_backend_add_probe(struct backend *backend, const struct probe *probe, struct error *error)
{
    struct bpf_backend *self = (struct bpf_backend *)backend;
    return probe->kernel_function ? kernel_probes_add(&self->kernel_probes, &self->programs, probe, error)
                                  : probes_add(&self->probes, probe, error);
}

int bpf_backend_add_plan(struct backend *backend, __u32 key, const struct capture_plan *plan,
                         struct error *error)
{
    if (bpf_map_update_elem(((struct bpf_backend *)backend)->programs.plans, &key, plan, BPF_ANY))
        return error_errno(error, "cannot tell the kernel what to capture");
    return 0;
}

struct shared *bpf_backend_shared(struct backend *backend)
{
    return ((struct bpf_backend *)backend)->programs.shared;
}

struct allocations *bpf_backend_allocations(struct backend *backend)
{
    return ((struct bpf_backend *)backend)->allocations;
}
