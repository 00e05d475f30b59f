/* Samples whose weight is a length of time, and is not known until they end: a wait, or a probed call. */
#pragma once

#include "sampler/engine.h"

struct overdue_call {
    unsigned probe;
    pid_t pid;
    uint64_t caller;
};

void spans_start(struct engine *engine, const struct raw_sample *sample, uint32_t row,
                 const struct call *call);
void spans_end(struct engine *engine, const struct span_end_record *end);
/* Gives, once each, the calls that began `before` and may have ended where no probe is. From *cursor = 0. */
bool spans_next_overdue(struct engine *engine, size_t *cursor, uint64_t before, struct overdue_call *call);
/*
 * Delivers what the waits that are still going on have lasted by `now`. Those that began by `doubtful` may
 * have ended unseen, and are counted as lost.
 */
void spans_flush(struct engine *engine, uint64_t now, uint64_t doubtful);
/* Drops them all. The calls among them are counted as lost. */
void spans_drop(struct engine *engine);
/* Gives them rows in the next ledger. */
void spans_move(struct engine *engine, struct ledger *next);
