/* The records of a file that `perf record` wrote. They are little-endian, and need not be aligned. */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "base/table.h"
#include "base/vector.h"

/* Types from here on are perf's own, and not the kernel's. */
#define SAVED_FIRST_OWN_TYPE 64

/* The part of an event's attributes that its records' layout depends on. */
struct saved_event {
    uint64_t fields, read_format, branch_type, registers;
    uint64_t period; /* of a sample that has none */
    uint16_t max_chain;
    bool has_trailers, is_inherited;
};

/* There is at least one. */
struct saved_events {
    VECTOR(struct saved_event) list;
    struct table by_id; /* 1 + the index */
};

struct saved_record {
    struct perf_event_header header;
    struct cursor body;
};

/* A field that the event does not have is zero or empty. */
struct saved_sample {
    uint64_t ip, time, period;
    uint32_t pid, tid, cpu;
    struct cursor counts; /* for saved_next_count */
    struct cursor chain;
    struct cursor rest; /* from the user's registers on */
};

enum saved_step { SAVED_RECORD, SAVED_END, SAVED_CUT_SHORT, SAVED_DAMAGED };

/* Takes the next record off the front. It takes nothing unless that is whole. */
enum saved_step saved_next(struct cursor *in, struct saved_record *record);
/* NULL if its id is no event's. */
const struct saved_event *saved_event_of(const struct saved_events *events,
                                         const struct saved_record *record);
const struct saved_event *saved_event_by_id(const struct saved_events *events, uint64_t id);
/* False if it does not tell. */
bool saved_time(const struct saved_event *event, const struct saved_record *record, uint64_t *time);
bool saved_decode(const struct saved_event *event, struct cursor body, struct saved_sample *sample);
/* Takes one counter's reading off a sample's. */
bool saved_next_count(const struct saved_event *event, struct cursor *counts, uint64_t *id, uint64_t *value);
