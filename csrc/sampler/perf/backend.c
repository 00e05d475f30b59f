/* Sampling with perf_event_open alone: the kernel copies registers and stack, and every walk is ours. */
#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "perf/dither.h"
#include "perf/open.h"
#include "process/snapshot.h"
#include "process/tasks.h"
#include "sampler/backend.h"
#include "sampler/intake.h"
#include "sampler/perf/own_thread.h"

#define LARGEST_COPY (60 << 10) /* a record's size has 16 bits */
#define DEFAULT_RING (2 << 20)
#define SMALLEST_RING (64 << 10)
#define SAMPLES_IN_RING 16

/* The next record of one ring. */
struct front {
    uint64_t time;
    size_t ring;
};

struct perf_backend {
    struct backend backend;
    struct session_parts *parts;
    struct cpu_rings rings;
    struct front *fronts;     /* a heap, earliest first */
    struct table attachments; /* by event id; one on a cgroup or on everything is absent */
    uint32_t last_attachment;
    struct event_totals earlier; /* of the events from before a change of rate */
    struct own_thread own;
    struct thinning thinning;
    __u64 period;    /* that the open events were asked for; 0 for a frequency */
    bool must_hurry; /* a VM's frames are to be read, which will not keep */
    struct raw_sample sample;
    __u64 spare[PERF_RECORD_MAX / 8];
};

/*
 * A thread that starts while we attach may get events both by inheritance and from us, as does one that two
 * targets cover. So each attachment has a number, and one of them counts for each thread.
 */
static int attach_thread(struct perf_backend *self, struct event_set *set, pid_t pid, pid_t tid,
                         struct error *error)
{
    if (event_set_attach(set, tid, -1, error) < 0)
        return -1;
    const int *fds = set->attachments.items[set->attachments.count - 1].fds;
    struct process *process = processes_get(&self->parts->drain.processes, pid);
    struct thread *thread = process ? process_thread(process, tid) : NULL;
    if (!thread)
        return error_no_memory(error);
    thread_snapshot(thread, tid);
    thread->attachment = ++self->last_attachment;
    for (size_t i = 0; i < set->cpus->count; i++) {
        uint64_t id;
        if (fds[i] >= 0 && ioctl(fds[i], PERF_EVENT_IOC_ID, &id) == 0 &&
            !table_put(&self->attachments, id, thread->attachment))
            return error_no_memory(error);
    }
    return 0;
}

static int add(struct backend *backend, const struct subject *subject, struct error *error)
{
    struct perf_backend *self = (struct perf_backend *)backend;
    if (subject->kind == SUBJECT_THREAD) {
        int result = attach_thread(self, &backend->events, subject->pid, subject->tid, error);
        if (result == 0 && subject->tid == gettid() && self->parts->options.runtime &&
            self->parts->options.user_stacks)
            own_thread_open(&self->own, &backend->events);
        return result;
    }
    if (subject->kind == SUBJECT_PROCESS)
        return 0;
    return event_set_attach(&backend->events, -1, subject->kind == SUBJECT_CGROUP ? subject->cgroup : -1,
                            error);
}

static int enable(struct backend *backend, bool enabled, struct error *error)
{
    bool ok = event_set_enable(&backend->events, enabled);
    ok &= event_set_enable(&((struct perf_backend *)backend)->own.events, enabled);
    return ok ? 0 : error_errno(error, "cannot %s a perf event", enabled ? "start" : "stop");
}

/* Attaches to the threads that are being sampled now, which are not those that we began with. */
static int attach_again(struct perf_backend *self, struct event_set *next, struct error *error)
{
    const struct event_set *old = &self->backend.events;
    for (size_t i = 0; i < old->attachments.count; i++) {
        const struct attachment *attachment = &old->attachments.items[i];
        if (attachment->task < 0 && event_set_attach(next, -1, attachment->cgroup, error) < 0)
            return -1;
    }
    struct table *processes = &self->parts->drain.processes.by_pid;
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(processes, &cursor));) {
        struct process *process = table_pointer(slot->value);
        size_t inner = 0;
        for (struct table_slot *entry; (entry = table_next(&process->threads, &inner));) {
            const struct thread *thread = table_pointer(entry->value);
            pid_t tid = (pid_t)entry->key;
            if ((thread->attachment || (thread->is_heir && next->attr.inherit)) &&
                attach_thread(self, next, process->pid, tid, error) < 0 && error->code != ESRCH)
                return -1;
        }
    }
    return 0;
}

static int set_rate(struct backend *backend, struct error *error)
{
    struct perf_backend *self = (struct perf_backend *)backend;
    const struct perf_event_attr *wanted = &self->parts->options.event;
    struct event_set next = {
        .attr = backend->events.attr, .cpus = backend->events.cpus, .rings = &self->rings};
    struct table ids = self->attachments;
    next.attr.freq = wanted->freq;
    next.attr.sample_period = dither_period(wanted);
    next.attr.wakeup_events = self->must_hurry;
    next.attr.disabled = 1;
    self->attachments = (struct table){0};
    int result = attach_again(self, &next, error);
    if (result == 0) {
        bool enabled = !backend->events.attr.disabled;
        event_set_add_up(&backend->events, &self->earlier);
        event_set_close(&backend->events);
        backend->events = next;
        self->period = wanted->freq ? 0 : wanted->sample_period;
        event_set_enable(&backend->events, enabled);
        own_thread_reopen(&self->own, &backend->events);
    } else {
        event_set_close(&next);
    }
    table_clear(&ids); /* the old events' last samples count as they come */
    return result;
}

static void take_sample(struct perf_backend *self, const struct perf_event_header *record)
{
    struct drain *drain = &self->parts->drain;
    struct raw_sample *sample = &self->sample;
    struct sample_record *head = &sample->head;
    __u64 id;
    drain->counts.taken++;
    if (!sample_decode_perf(record, sample, &id)) {
        drain->counts.lost[LOSS_MALFORMED]++;
        return;
    }
    if ((pid_t)head->process.pid <= 0 || (pid_t)head->tid == self->parts->drain_tid ||
        !own_thread_take(&self->own, id, sample)) {
        drain->skipped++;
        return;
    }
    changes_apply(&self->parts->changes, head->time);
    struct process *process = processes_get(&drain->processes, (pid_t)head->process.pid);
    struct thread *thread = process ? process_thread(process, (pid_t)head->tid) : NULL;
    uint32_t attachment = (uint32_t)table_get(&self->attachments, id);
    if ((thread && attachment && thread->attachment && thread->attachment != attachment) ||
        !(head->weight = thin(&self->thinning, head->weight, self->period, head->time))) {
        drain->skipped++;
        return;
    }
    if (thread) {
        thread->attachment = attachment ? attachment : thread->attachment;
        thread_snapshot(thread, (pid_t)head->tid);
        memcpy(head->comm, thread->comm, COMM_SIZE);
    }
    /* In the middle of exec or exit the registers are of an address space that is gone. */
    bool between_programs = head->in_kernel && !sample->stack.parts[0].size && process &&
                            (process->exit_time || !process_mapping_at(process, sample->state.regs[UW_PC]) ||
                             changes_exec_follows(&self->parts->changes, process->pid));
    if (!drain->options->user_stacks || between_programs) {
        head->user_count = 0;
        head->status = STATUS_COMPLETE;
    }
    intake_sample(drain, process, sample);
    bool is_own = self->own.walk && (pid_t)head->process.pid == drain->own_pid;
    self->must_hurry |= process && sample->is_read_late && !is_own && !drain->options->wide;
}

static void take_record(struct perf_backend *self, size_t index)
{
    struct drain *drain = &self->parts->drain;
    struct perf_ring *ring = &self->rings.items[index].ring;
    const struct perf_event_header *record = perf_ring_peek(ring, self->spare);
    if (!record)
        return;
    if (record->type == PERF_RECORD_SAMPLE) {
        take_sample(self, record);
    } else if (record->type == PERF_RECORD_LOST && record->size >= 24) {
        __u64 lost = ((const __u64 *)record)[2];
        drain->counts.taken += lost;
        drain->counts.lost[LOSS_RING] += lost;
        drain_note_gap(drain, (unsigned)self->parts->cpus.items[index], (uint32_t)lost);
    } else if (record->type == PERF_RECORD_THROTTLE) {
        drain->counts.throttles++;
    }
    perf_ring_release(ring, record);
}

/* UINT64_MAX for an empty ring, and 0 for a record that is not a sample. */
static uint64_t next_time(const struct perf_ring *ring)
{
    struct {
        struct perf_event_header header;
        __u64 id, task, time;
    } start;
    if (ring->head == ring->tail)
        return UINT64_MAX;
    return perf_ring_copy(ring, &start, sizeof start) && start.header.type == PERF_RECORD_SAMPLE ? start.time
                                                                                                 : 0;
}

static void sift_down(struct front *heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].time < heap[child].time;
        if (heap[at].time <= heap[child].time)
            return;
        struct front earlier = heap[child];
        heap[child] = heap[at];
        heap[at] = earlier;
    }
}

static uint64_t read_rings(struct backend *backend, uint64_t now)
{
    struct perf_backend *self = (struct perf_backend *)backend;
    struct front *heap = self->fronts;
    size_t count = self->rings.count;
    for (size_t i = count; i-- > 0;) {
        perf_ring_mark(&self->rings.items[i].ring);
        heap[i] = (struct front){next_time(&self->rings.items[i].ring), i};
        sift_down(heap, count, i);
    }
    changes_collect(&self->parts->changes);
    if (self->own.walk && !backend->events.attr.disabled)
        now = own_walk_horizon(self->own.walk, now);
    /* Later samples wait, as one before them may have reached another ring after its mark. */
    while (heap[0].time <= now) {
        take_record(self, heap[0].ring);
        heap[0].time = next_time(&self->rings.items[heap[0].ring].ring);
        sift_down(heap, count, 0);
    }
    struct error error;
    if (self->must_hurry && !backend->events.attr.wakeup_events && set_rate(backend, &error) < 0)
        self->must_hurry = false;
    return now;
}

static void describe(void *context, struct process *process)
{
    struct perf_backend *self = context;
    if (self->own.walk && process->pid == self->parts->drain.own_pid)
        own_walk_describe(self->own.walk, vms_of(process));
}

static void maintain(struct backend *backend)
{
    (void)backend;
}

static void count(struct backend *backend, struct session_counts *counts)
{
    struct perf_backend *self = (struct perf_backend *)backend;
    struct event_totals sums = self->earlier;
    event_set_add_up(&backend->events, &sums);
    counts->counted = sums.count;
    /* A ring tells of its losses with its next record, and after the target's last there is none. */
    if (sums.lost > counts->lost[LOSS_RING]) {
        counts->taken += sums.lost - counts->lost[LOSS_RING];
        counts->lost[LOSS_RING] = sums.lost;
    }
    counts->kernel_bytes = counts->buffer = self->rings.count * self->rings.items[0].ring.size;
    counts->sees_kernel = !backend->events.attr.exclude_kernel;
}

static void close_backend(struct backend *backend)
{
    struct perf_backend *self = (struct perf_backend *)backend;
    own_thread_close(&self->own);
    event_set_close(&backend->events);
    cpu_rings_close(&self->rings);
    table_clear(&self->attachments);
    free(self->fronts);
    free(self);
}

static bool can_open(struct perf_event_attr attr)
{
    int fd = perf_open(&attr, 0, -1, -1, 0);
    bool is_open = fd >= 0;
    file_close(&fd);
    return is_open;
}

/* Leaves out of `attr` what this kernel, or these privileges, do not allow. */
static int fit_to_machine(struct perf_event_attr *attr, bool user_stacks, struct error *error)
{
    struct perf_event_attr trial = event_dummy();
    trial.read_format = PERF_FORMAT_LOST;
    if (can_open(trial))
        attr->read_format = PERF_FORMAT_LOST;
    else if (errno != EINVAL) /* before Linux 6.0 */
        return event_error(error, &trial, 0);
    trial = event_dummy();
    trial.exclude_kernel = 0;
    if (can_open(trial))
        return 0;
    if (errno != EACCES && errno != EPERM)
        return event_error(error, &trial, 0);
    if (attr->exclude_user || !user_stacks || attr->type == PERF_TYPE_TRACEPOINT)
        return error_set(error, EACCES,
                         "sampling the kernel needs root, CAP_PERFMON or kernel.perf_event_paranoid=1");
    attr->exclude_kernel = attr->exclude_hv = 1;
    return 0;
}

/* Takes the largest rings that the locked-memory limit allows, unless a size was asked for. */
static int open_rings(struct perf_backend *self, struct error *error)
{
    struct session_parts *parts = self->parts;
    size_t asked = parts->options.buffer, size = asked ? asked : DEFAULT_RING;
    for (;; size /= 2) {
        if (cpu_rings_open(&self->rings, &parts->cpus, parts->drain_tid, size, false, parts->epoll, error) ==
            0)
            return 0;
        cpu_rings_close(&self->rings);
        if (error->code != EAGAIN || asked || size <= SMALLEST_RING)
            return -1;
    }
}

int perf_backend_open(struct backend **backend, struct session_parts *parts, struct error *error)
{
    const struct session_options *options = &parts->options;
    struct perf_backend *self = calloc(1, sizeof *self);
    if (!self)
        return error_no_memory(error);
    *backend = &self->backend;
    self->backend = (struct backend){add,      enable, set_rate,      read_rings,
                                     maintain, count,  close_backend, {.attr = options->event}};
    self->parts = parts;
    parts->drain.vms.changed = describe;
    parts->drain.vms.context = self;
    if (!(self->fronts = calloc(parts->cpus.count, sizeof *self->fronts)))
        return error_no_memory(error);
    if (changes_open(&parts->changes, &parts->drain, &parts->cpus, parts->drain_tid, parts->epoll, error) <
            0 ||
        open_rings(self, error) < 0)
        return -1;
    struct event_set *events = &self->backend.events;
    struct perf_event_attr *attr = &events->attr;
    size_t copy = self->rings.items[0].ring.size / SAMPLES_IN_RING;
    events->cpus = &parts->cpus;
    events->rings = &self->rings;
    event_use_clock(attr);
    self->period = attr->freq ? 0 : attr->sample_period;
    attr->sample_period = dither_period(attr);
    attr->disabled = 1;
    attr->inherit = options->follow;
    attr->sample_type = perf_sample_fields;
    attr->sample_regs_user = perf_sample_registers;
    attr->sample_stack_user =
        options->user_stacks ? (uint32_t)(copy < LARGEST_COPY ? copy : LARGEST_COPY) : 8;
    if (fit_to_machine(attr, options->user_stacks, error) < 0)
        return -1;
    attr->exclude_callchain_user = 1;
    attr->exclude_callchain_kernel = attr->exclude_kernel || !options->kernel_stacks;
    return 0;
}
