/* Sampling with perf_event_open alone: the kernel copies registers and stack, and every walk is ours. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "process/snapshot.h"
#include "process/tasks.h"
#include "sampler/backend.h"
#include "sampler/intake.h"
#include "sampler/perf/attributes.h"
#include "sampler/perf/own_thread.h"
#include "sampler/ptrace/tracer.h"
#include "sampler/values/fields.h"
#include "stop/stop.h"

#define DEFAULT_RING (2 << 20)
#define SMALLEST_RING (64 << 10)

/* The next record of one ring. */
struct front {
    uint64_t time;
    size_t ring;
};

struct perf_backend {
    struct backend backend;
    struct session_parts *parts;
    struct cpu_rings rings;
    struct front *fronts; /* a heap, earliest first */
    /* By id: the number of a thread's attachment, or 0, above that of the session's event, from 1. */
    struct table keys, old_keys;
    __u64 weights[MAX_SAMPLED_EVENTS], old_weights[MAX_SAMPLED_EVENTS]; /* of samples that have no period */
    uint32_t last_attachment;
    struct event_totals earlier[MAX_SAMPLED_EVENTS]; /* of the events from before a change of rate */
    struct own_thread own;
    struct tracer *tracer; /* if threads that run a VM may be stopped, so that it is read exactly */
    struct thinning thinning[MAX_SAMPLED_EVENTS];
    bool must_hurry; /* a VM's frames are to be read, which will not keep */
    struct capture_plan plans[MAX_SAMPLED_EVENTS];
    struct field_reader fields;
    struct raw_sample sample;
    __u64 spare[PERF_RECORD_MAX / 8];
};

static int attach(struct perf_backend *self, struct event_set *sets, pid_t task, int cgroup,
                  uint32_t attachment, struct error *error)
{
    for (size_t i = 0; i < self->parts->options.event_count; i++) {
        sets[i].key = (uint64_t)attachment << 32 | (i + 1);
        if (event_set_attach(&sets[i], task, cgroup, error) < 0)
            return -1;
    }
    return 0;
}

/*
 * A thread that starts while we attach may get events both by inheritance and from us, as does one that two
 * targets cover. So each attachment has a number, and one of them counts for each thread.
 */
static int attach_thread(struct perf_backend *self, struct event_set *sets, pid_t pid, pid_t tid,
                         struct error *error)
{
    if (attach(self, sets, tid, -1, ++self->last_attachment, error) < 0)
        return -1;
    struct process *process = processes_get(&self->parts->drain.processes, pid);
    struct thread *thread = process ? process_thread(process, tid) : NULL;
    if (!thread)
        return error_no_memory(error);
    thread_snapshot(thread, tid);
    thread->attachment = self->last_attachment;
    return 0;
}

static int add(struct backend *backend, const struct subject *subject, struct error *error)
{
    struct perf_backend *self = (struct perf_backend *)backend;
    if (subject->kind == SUBJECT_THREAD) {
        if (self->tracer && tracer_add(self->tracer, subject, error) < 0)
            return -1;
        int result = attach_thread(self, backend->events, subject->pid, subject->tid, error);
        if (result == 0 && subject->tid == gettid() && self->parts->options.runtime &&
            self->parts->options.user_stacks)
            own_thread_open(&self->own, &backend->events[0]);
        return result;
    }
    if (subject->kind == SUBJECT_PROCESS)
        return 0;
    return attach(self, backend->events, -1, subject->kind == SUBJECT_CGROUP ? subject->cgroup : -1, 0,
                  error);
}

static int enable(struct backend *backend, bool enabled, struct error *error)
{
    struct perf_backend *self = (struct perf_backend *)backend;
    bool ok = true;
    for (size_t i = 0; i < self->parts->options.event_count; i++)
        ok &= event_set_enable(&backend->events[i], enabled);
    ok &= event_set_enable(&self->own.events, enabled);
    if (self->tracer)
        tracer_enable(self->tracer, enabled);
    return ok ? 0 : error_errno(error, "cannot %s a perf event", enabled ? "start" : "stop");
}

/* Attaches to the threads that are being sampled now, which are not those that we began with. */
static int attach_again(struct perf_backend *self, struct event_set *next, struct error *error)
{
    const struct event_set *old = &self->backend.events[0];
    for (size_t i = 0; i < old->attachments.count; i++) {
        const struct attachment *attachment = &old->attachments.items[i];
        if (attachment->task < 0 && attach(self, next, -1, attachment->cgroup, 0, error) < 0)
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

static void replace_events(struct perf_backend *self, const struct event_set *next)
{
    struct event_set *sets = self->backend.events;
    bool enabled = !sets[0].attr.disabled;
    for (size_t i = 0; i < self->parts->options.event_count; i++) {
        event_set_add_up(&sets[i], &self->earlier[i]);
        event_set_close(&sets[i]);
        sets[i] = next[i];
        event_set_enable(&sets[i], enabled);
    }
    own_thread_reopen(&self->own, &sets[0]);
}

static int set_rate(struct backend *backend, bool must_reopen, struct error *error)
{
    struct perf_backend *self = (struct perf_backend *)backend;
    struct event_set next[MAX_SAMPLED_EVENTS] = {0};
    __u64 weights[MAX_SAMPLED_EVENTS] = {0};
    if (self->tracer)
        tracer_follow_rate(self->tracer);
    if (!must_reopen)
        return 0;
    for (size_t i = 0; i < self->parts->options.event_count; i++) {
        next[i] = (struct event_set){backend->events[i].attr, &self->parts->cpus, &self->rings,
                                     .keys = &self->keys, .encodings = backend->events[i].encodings};
        weights[i] = attributes_set_rate(&next[i].attr, &self->parts->firing[i]);
        next[i].attr.wakeup_events = self->must_hurry;
        next[i].attr.disabled = 1;
    }
    table_clear(&self->old_keys);
    self->old_keys = self->keys;
    self->keys = (struct table){0};
    if (attach_again(self, next, error) == 0) {
        replace_events(self, next);
        memcpy(self->old_weights, self->weights, sizeof weights);
        memcpy(self->weights, weights, sizeof weights);
        return 0;
    }
    for (size_t i = 0; i < MAX_SAMPLED_EVENTS; i++)
        event_set_close(&next[i]);
    /* The threads' numbers may have changed, so the old events' samples count as they come. */
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&self->old_keys, &cursor));)
        table_put(&self->keys, slot->key, (uint32_t)slot->value);
    return -1;
}

static bool is_left_to_tracer(struct perf_backend *self, const struct process *process,
                              const struct sample_record *head)
{
    uint64_t since = self->tracer && process && vms_need_stop(process)
                         ? tracer_adopt(self->tracer, process->pid, (pid_t)head->tid)
                         : 0;
    return since && head->time >= since;
}

static void take_sample(struct perf_backend *self, const struct perf_event_header *record)
{
    struct drain *drain = &self->parts->drain;
    struct raw_sample *sample = &self->sample;
    struct sample_record *head = &sample->head;
    /* The last samples of events that have been replaced count as they come. */
    __u64 id = sample_perf_id(record), key = table_get(&self->keys, id);
    __u32 old_key = key ? 0 : (__u32)table_get(&self->old_keys, id);
    __u8 event = key || old_key ? (__u8)((key | old_key) - 1) : 0;
    __u64 data_fields = self->backend.events[event].attr.sample_type & PERF_DATA_FIELDS;
    drain->counts.taken++;
    if (!sample_decode_perf(record, (old_key ? self->old_weights : self->weights)[event], data_fields,
                            sample)) {
        drain->counts.lost[LOSS_MALFORMED]++;
        return;
    }
    head->event = event;
    if ((pid_t)head->process.pid <= 0 || (pid_t)head->tid == self->parts->drain_tid ||
        (!head->event && !own_thread_take(&self->own, id, sample))) {
        drain->skipped++;
        return;
    }
    changes_apply(&self->parts->changes, head->time);
    struct process *process = processes_get(&drain->processes, (pid_t)head->process.pid);
    struct thread *thread = process ? process_thread(process, (pid_t)head->tid) : NULL;
    uint32_t attachment = (uint32_t)(key >> 32);
    const struct perf_event_attr *asked = &drain->options->events[head->event];
    if ((thread && attachment && thread->attachment && thread->attachment != attachment) ||
        is_left_to_tracer(self, process, head) ||
        !(head->weight = thin(&self->thinning[head->event], head->weight,
                              asked->freq ? 0 : asked->sample_period, head->time))) {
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
    if (data_fields & PERF_SAMPLE_RAW)
        sample->values = fields_read(&self->fields, &self->plans[event], sample->tracepoint);
    else if (data_fields & PERF_SAMPLE_ADDR)
        sample->values = fields_of_address(&self->fields, sample->address);
    intake_sample(drain, process, sample);
    bool is_own = self->own.walk && (pid_t)head->process.pid == drain->own_pid;
    self->must_hurry |= process && sample->is_read_late && !is_own && !self->tracer && !drain->options->wide;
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
    if (self->own.walk && !backend->events[0].attr.disabled)
        now = own_walk_horizon(self->own.walk, now);
    /* Later samples wait, as one before them may have reached another ring after its mark. */
    while (heap[0].time <= now) {
        take_record(self, heap[0].ring);
        heap[0].time = next_time(&self->rings.items[heap[0].ring].ring);
        sift_down(heap, count, 0);
    }
    struct error error;
    if (self->must_hurry && !backend->events[0].attr.wakeup_events && set_rate(backend, true, &error) < 0)
        self->must_hurry = false;
    return now;
}

static void describe(void *context, struct process *process)
{
    struct perf_backend *self = context;
    if (self->own.walk && process->pid == self->parts->drain.own_pid)
        own_walk_describe(self->own.walk, vms_of(process));
    size_t cursor = 0;
    for (struct table_slot *slot;
         self->tracer && vms_need_stop(process) && (slot = table_next(&process->threads, &cursor));) {
        const struct thread *thread = table_pointer(slot->value);
        if (thread->attachment || (thread->is_heir && self->parts->options.follow))
            tracer_adopt(self->tracer, process->pid, (pid_t)slot->key);
    }
}

static void catch_up(void *context)
{
    struct perf_backend *self = context;
    changes_apply(&self->parts->changes, read_rings(context, clock_ns(CLOCK_MONOTONIC)));
}

static bool tick(struct backend *backend, bool is_last)
{
    struct perf_backend *self = (struct perf_backend *)backend;
    return self->tracer && tracer_tick(self->tracer, is_last);
}

static void maintain(struct backend *backend)
{
    (void)backend;
}

static void count(struct backend *backend, struct session_counts *counts)
{
    struct perf_backend *self = (struct perf_backend *)backend;
    __u64 lost = 0;
    for (size_t i = 0; i < self->parts->options.event_count; i++) {
        struct event_totals sums = self->earlier[i];
        event_set_add_up(&backend->events[i], &sums);
        counts->counted[i] = sums.count;
        lost += sums.lost;
    }
    /* A ring tells of its losses with its next record, and after the target's last there is none. */
    if (lost > counts->lost[LOSS_RING]) {
        counts->taken += lost - counts->lost[LOSS_RING];
        counts->lost[LOSS_RING] = lost;
    }
    counts->kernel_bytes = counts->buffer = self->rings.count * self->rings.items[0].ring.size;
    counts->sees_kernel = !backend->events[0].attr.exclude_kernel;
}

static void close_backend(struct backend *backend)
{
    struct perf_backend *self = (struct perf_backend *)backend;
    tracer_close(self->tracer);
    own_thread_close(&self->own);
    for (size_t i = 0; i < MAX_SAMPLED_EVENTS; i++)
        event_set_close(&backend->events[i]);
    cpu_rings_close(&self->rings);
    table_clear(&self->keys);
    table_clear(&self->old_keys);
    free(self->fronts);
    free(self);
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
    self->backend = (struct backend){add,   enable,        set_rate, read_rings, maintain,
                                     count, close_backend, NULL,     tick,       .events = {{.cpus = NULL}}};
    self->parts = parts;
    parts->drain.vms.changed = describe;
    parts->drain.vms.context = self;
    if (!(self->fronts = calloc(parts->cpus.count, sizeof *self->fronts)))
        return error_no_memory(error);
    if (changes_open(&parts->changes, &parts->drain, &parts->cpus, parts->drain_tid, parts->epoll, error) <
            0 ||
        open_rings(self, error) < 0)
        return -1;
    for (size_t i = 0; i < options->event_count; i++) {
        struct event_set *set = &self->backend.events[i];
        *set = (struct event_set){options->events[i], &parts->cpus, &self->rings, .keys = &self->keys,
                                  .encodings = options->encodings[i]};
        set->attr.sample_type = options->with_address >> i & 1 ? PERF_SAMPLE_ADDR : 0;
        set->attr.sample_type |=
            options->values && set->attr.type == PERF_TYPE_TRACEPOINT ? PERF_SAMPLE_RAW : 0;
        self->weights[i] = attributes_set_rate(&set->attr, &options->events[i]);
        if (attributes_complete(&set->attr, options, self->rings.items[0].ring.size, error) < 0)
            return -1;
    }
    if (!options->may_stop || stop_check_machine(NULL) < 0)
        return 0;
    struct tracer_employer employer = {catch_up, self, !self->backend.events[0].attr.exclude_kernel};
    return (self->tracer = tracer_open(parts, &employer, error)) ? 0 : -1;
}

void perf_backend_add_plan(struct backend *backend, size_t event, const struct capture_plan *plan)
{
    ((struct perf_backend *)backend)->plans[event] = *plan;
}
