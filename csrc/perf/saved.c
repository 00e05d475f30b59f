#include "perf/saved.h"

/* These two are followed by data that their size leaves out. */
enum { OWN_TRACING_DATA = 66, OWN_AUXTRACE = 71 };

/* Newer than some kernel headers. */
#define FORMAT_LOST (1U << 4)
#define BRANCH_COUNTERS (1U << 19)

#define FORMAT_TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define BEFORE_TIME (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID)
#define AFTER_ID (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER) /* in a trailer */

enum saved_step saved_next(struct cursor *in, struct saved_record *record)
{
    struct cursor rest = *in;
    if (in->at == in->end)
        return SAVED_END;
    const uint8_t *header = cursor_take(&rest, sizeof record->header).at;
    if (rest.failed)
        return SAVED_CUT_SHORT;
    memcpy(&record->header, header, sizeof record->header);
    if (record->header.size < sizeof record->header || !record->header.type ||
        record->header.type > UINT8_MAX)
        return SAVED_DAMAGED;
    struct cursor body = record->body = cursor_take(&rest, record->header.size - sizeof record->header);
    if (record->header.type == OWN_TRACING_DATA || record->header.type == OWN_AUXTRACE)
        cursor_take(&rest, cursor_unsigned(&body, record->header.type == OWN_AUXTRACE ? 8 : 4));
    if (rest.failed)
        return SAVED_CUT_SHORT;
    *in = rest;
    return SAVED_RECORD;
}

static uint64_t bytes_of(uint64_t fields)
{
    return 8ULL * (unsigned)__builtin_popcountll(fields);
}

static uint64_t word_after(struct cursor body, uint64_t skipped)
{
    cursor_take(&body, skipped);
    return cursor_unsigned(&body, 8);
}

static uint64_t word_before_last(struct cursor body, uint64_t skipped)
{
    return word_after(body, (uint64_t)(body.end - body.at) - skipped - 8);
}

const struct saved_event *saved_event_by_id(const struct saved_events *events, uint64_t id)
{
    /* The records that perf makes up for what was already running have no id. */
    uint64_t number = id && events->list.count > 1 ? table_get(&events->by_id, id) : 1;
    return number ? &events->list.items[number - 1] : NULL;
}

/* perf sees to it that all events have their id in one place. */
const struct saved_event *saved_event_of(const struct saved_events *events, const struct saved_record *record)
{
    const struct saved_event *first = events->list.items;
    bool is_sample = record->header.type == PERF_RECORD_SAMPLE;
    bool is_outermost = first->fields & PERF_SAMPLE_IDENTIFIER;
    if (!(is_outermost || first->fields & PERF_SAMPLE_ID) || !(is_sample || first->has_trailers))
        return first;
    uint64_t between = is_sample ? BEFORE_TIME | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR : AFTER_ID;
    uint64_t skipped = is_outermost ? 0 : bytes_of(first->fields & between);
    return saved_event_by_id(events, (is_sample ? word_after : word_before_last)(record->body, skipped));
}

bool saved_time(const struct saved_event *event, const struct saved_record *record, uint64_t *time)
{
    bool is_sample = record->header.type == PERF_RECORD_SAMPLE;
    if (!(event->fields & PERF_SAMPLE_TIME) || !(is_sample || event->has_trailers))
        return false;
    *time = is_sample ? word_after(record->body, bytes_of(event->fields & BEFORE_TIME))
                      : word_before_last(record->body, bytes_of(event->fields & (PERF_SAMPLE_ID | AFTER_ID)));
    return true;
}

static uint64_t take_field(struct cursor *in, uint64_t is_present)
{
    return is_present ? cursor_unsigned(in, 8) : 0;
}

static struct cursor take_items(struct cursor *in, uint64_t count, uint64_t size)
{
    return cursor_take(in, count > UINT16_MAX ? UINT64_MAX : count * size);
}

static struct cursor take_counts(struct cursor *in, uint64_t format)
{
    uint64_t each = 8 + bytes_of(format & (PERF_FORMAT_ID | FORMAT_LOST)),
             times = bytes_of(format & FORMAT_TIMES);
    if (!(format & PERF_FORMAT_GROUP))
        return cursor_take(in, each + times);
    uint64_t count = cursor_unsigned(in, 8);
    cursor_take(in, times);
    return take_items(in, count, each);
}

bool saved_next_count(const struct saved_event *event, struct cursor *counts, uint64_t *id, uint64_t *value)
{
    uint64_t format = event->read_format;
    *value = cursor_unsigned(counts, 8);
    cursor_take(counts, format & PERF_FORMAT_GROUP ? 0 : bytes_of(format & FORMAT_TIMES));
    *id = take_field(counts, format & PERF_FORMAT_ID);
    take_field(counts, format & FORMAT_LOST);
    return !counts->failed;
}

static void skip_branches(struct cursor *in, uint64_t type)
{
    uint64_t count = cursor_unsigned(in, 8);
    take_field(in, type & PERF_SAMPLE_BRANCH_HW_INDEX);
    take_items(in, count, sizeof(struct perf_branch_entry) + (type & BRANCH_COUNTERS ? 8 : 0));
}

bool saved_decode(const struct saved_event *event, struct cursor body, struct saved_sample *sample)
{
    uint64_t fields = event->fields;
    take_field(&body, fields & PERF_SAMPLE_IDENTIFIER);
    sample->ip = take_field(&body, fields & PERF_SAMPLE_IP);
    uint64_t ids = take_field(&body, fields & PERF_SAMPLE_TID);
    sample->pid = (uint32_t)ids;
    sample->tid = (uint32_t)(ids >> 32);
    sample->time = take_field(&body, fields & PERF_SAMPLE_TIME);
    cursor_take(&body, bytes_of(fields & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)));
    sample->cpu = (uint32_t)take_field(&body, fields & PERF_SAMPLE_CPU);
    sample->period = fields & PERF_SAMPLE_PERIOD ? cursor_unsigned(&body, 8) : event->period;
    sample->counts =
        fields & PERF_SAMPLE_READ ? take_counts(&body, event->read_format) : cursor_take(&body, 0);
    sample->chain = take_items(&body, take_field(&body, fields & PERF_SAMPLE_CALLCHAIN), 8);
    if (fields & PERF_SAMPLE_RAW)
        cursor_take(&body, cursor_unsigned(&body, 4));
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(&body, event->branch_type);
    sample->rest = body;
    return !body.failed;
}
