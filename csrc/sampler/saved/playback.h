/*
 * Plays a saved recording's records in the order of time, and walks its stacks as a session would have. Its
 * pids mean nothing here and now, so no process is looked at.
 */
#pragma once

#include "sampler/drain.h"
#include "sampler/saved/mappings.h"
#include "sampler/saved/stack.h"

struct played {
    const struct saved_event *event;
    uint64_t time, weight;
    uint32_t cpu, row; /* of the drain's totals, which keep no weights */
};

struct playback {
    struct saved_events events; /* the caller's to fill, before any record is added */
    struct saved_files files;
    struct drain drain;
    VECTOR(struct cue) cues;
    size_t next;
    uint64_t lost_records, lost_samples, throttles;
    uint64_t inherited; /* how many mappings forks have copied */
    /* The sample at hand. One that has its group's counts stands for a sample of each member. */
    struct played current;
    struct saved_sample sample;
    struct table last_counts;
    struct saved_stack stack;
};

/* NULL when memory runs out. */
struct playback *playback_new(void);
/* Takes NULL too. */
void playback_free(struct playback *playback);
/* Adds the whole records that these bytes start with, and notes their files. The bytes are not copied. */
int playback_add(struct playback *playback, struct cursor in, struct error *error);
/* Once all are added: 1 with the next sample, 0 at the end, or -1. */
int playback_next(struct playback *playback, struct played *played, struct error *error);
