#include "perf/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "perf/open.h"

#define FIELDS                                                                                               \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |       \
     PERF_SAMPLE_CPU)
#define MAX_KNOWN_THREADS (1 << 20)

int stream_open(struct perf_stream *stream, size_t size, struct error *error)
{
    if ((stream->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return error_errno(error, "cannot set up a ring");
    if (!file_read_cpus("/sys/devices/system/cpu/present", &stream->cpus) || !stream->cpus.count)
        return error_errno(error, "cannot read /sys/devices/system/cpu/present");
    return cpu_rings_open(&stream->rings, &stream->cpus, gettid(), size, true, stream->epoll, error);
}

bool stream_add_event(struct perf_stream *stream, const struct perf_event_attr *attr,
                      const struct encodings *encodings)
{
    struct event_set set = {*attr, &stream->cpus, &stream->rings, .keys = &stream->keys,
                            .encodings = *encodings};
    struct perf_event_attr trial = event_dummy();
    trial.read_format = PERF_FORMAT_LOST; /* from Linux 6.0 */
    int fd = perf_open(&trial, 0, -1, -1, 0);
    set.attr.read_format = fd >= 0 ? PERF_FORMAT_LOST : 0;
    file_close(&fd);
    event_use_clock(&set.attr);
    set.attr.disabled = 1;
    /* An event of the kernel's that is to say its period ignores the one given. */
    set.attr.sample_type = FIELDS | (attr->freq || attr->sample_period == 1 ? PERF_SAMPLE_PERIOD : 0) |
                           (attr->type == PERF_TYPE_TRACEPOINT ? PERF_SAMPLE_RAW : 0);
    return vector_push(&stream->sets, set);
}

int stream_attach(struct perf_stream *stream, pid_t task, int cgroup, struct error *error)
{
    stream->last_attachment++;
    for (size_t i = 0; i < stream->sets.count; i++) {
        struct event_set *set = &stream->sets.items[i];
        set->key = (uint64_t)stream->last_attachment << 32 | i;
        int result = event_set_attach(set, task, cgroup, error);
        if (result < 0 && error->code == EACCES && set->attr.type != PERF_TYPE_TRACEPOINT &&
            !set->attr.exclude_user && !set->attr.exclude_kernel) {
            set->attr.exclude_kernel = set->attr.exclude_hv = 1;
            result = event_set_attach(set, task, cgroup, error);
        }
        if (result < 0)
            return -1;
    }
    return 0;
}

bool stream_enable(struct perf_stream *stream, bool enabled)
{
    bool ok = true;
    for (size_t i = 0; i < stream->sets.count; i++)
        ok &= event_set_enable(&stream->sets.items[i], enabled);
    return ok;
}

void stream_mark(struct perf_stream *stream)
{
    struct epoll_event events[256];
    epoll_wait(stream->epoll, events, ARRAY_LENGTH(events), 0);
    for (size_t i = 0; i < stream->rings.count; i++)
        perf_ring_mark(&stream->rings.items[i].ring);
}

static struct perf_ring *earliest_ring(struct perf_stream *stream)
{
    struct perf_ring *earliest = NULL;
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < stream->rings.count; i++) {
        struct perf_ring *ring = &stream->rings.items[i].ring;
        struct {
            struct perf_event_header header;
            uint64_t id, ip, task, time;
        } start;
        bool is_sample =
            perf_ring_copy(ring, &start, sizeof start) && start.header.type == PERF_RECORD_SAMPLE;
        uint64_t time = is_sample ? start.time : 0;
        if (ring->head != ring->tail && time < least) {
            least = time;
            earliest = ring;
        }
    }
    return earliest;
}

static bool is_repeat(struct perf_stream *stream, uint32_t tid, uint32_t attachment)
{
    uint64_t counted = stream->last_attachment > 1 ? table_get(&stream->of_thread, tid) : attachment;
    if (stream->of_thread.count > MAX_KNOWN_THREADS)
        table_clear(&stream->of_thread);
    if (!counted)
        table_put(&stream->of_thread, tid, attachment);
    return counted && counted != attachment;
}

static bool decode(struct perf_stream *stream, struct cursor in, struct stream_record *record)
{
    uint64_t key = table_get(&stream->keys, cursor_unsigned(&in, 8));
    if (!key)
        return false;
    const struct perf_event_attr *attr = &stream->sets.items[record->event = (uint32_t)key].attr;
    record->ip = cursor_unsigned(&in, 8);
    record->pid = (uint32_t)cursor_unsigned(&in, 4);
    record->tid = (uint32_t)cursor_unsigned(&in, 4);
    record->time = cursor_unsigned(&in, 8);
    record->address = cursor_unsigned(&in, 8);
    record->cpu = (uint32_t)cursor_unsigned(&in, 8);
    record->weight = attr->sample_type & PERF_SAMPLE_PERIOD ? cursor_unsigned(&in, 8) : attr->sample_period;
    record->data = cursor_take(&in, attr->sample_type & PERF_SAMPLE_RAW ? cursor_unsigned(&in, 4) : 0);
    return !in.failed && !is_repeat(stream, record->tid, (uint32_t)(key >> 32));
}

bool stream_next(struct perf_stream *stream, struct stream_record *record)
{
    for (struct perf_ring *ring; (ring = earliest_ring(stream));) {
        const struct perf_event_header *header = perf_ring_peek(ring, stream->spare);
        if (!header) {
            ring->head = ring->tail;
            continue;
        }
        header = memmove(stream->spare, header, header->size);
        perf_ring_release(ring, header);
        struct cursor in = cursor_over(header + 1, header->size - sizeof *header);
        if (header->type == PERF_RECORD_SAMPLE && decode(stream, in, record)) {
            stream->records++;
            return true;
        }
        cursor_take(&in, 8); /* an event's id */
        stream->lost += header->type == PERF_RECORD_LOST ? cursor_unsigned(&in, 8) : 0;
        stream->throttles += header->type == PERF_RECORD_THROTTLE;
    }
    return false;
}

/* A ring tells of its losses with its next record, and after the target's last there is none. */
uint64_t stream_lost(const struct perf_stream *stream)
{
    struct event_totals totals = {0};
    for (size_t i = 0; i < stream->sets.count; i++)
        event_set_add_up(&stream->sets.items[i], &totals);
    return totals.lost > stream->lost ? totals.lost : stream->lost;
}

void stream_close(struct perf_stream *stream, bool is_owner)
{
    for (size_t i = 0; is_owner && i < stream->sets.count; i++)
        event_set_close(&stream->sets.items[i]);
    if (is_owner)
        cpu_rings_close(&stream->rings);
    file_close(&stream->epoll);
    table_clear(&stream->keys);
    table_clear(&stream->of_thread);
    free(stream->sets.items);
    free(stream->cpus.items);
}
