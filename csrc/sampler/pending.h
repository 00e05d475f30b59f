/* Samples whose weight is a length of time, and is not known until they end: a wait, or a probed call. */
#pragma once

#include "sampler/drain.h"

struct overdue_call {
    unsigned probe;
    pid_t pid;
    uint64_t caller;
};

void pending_start(struct drain *drain, const struct raw_sample *sample, uint32_t row,
                   const struct call *call, struct values values);
/* For a RECORD_WAKER, which comes just before the end of the wait. */
void pending_note_waker(struct drain *drain, const struct raw_sample *sample, uint32_t row);
void pending_end(struct drain *drain, const struct raw_end *end);
/* Gives, once each, the calls that began `before` and may have ended where no probe is. From *cursor = 0. */
bool pending_next_overdue(struct drain *drain, size_t *cursor, uint64_t before, struct overdue_call *call);
/* Whether a thread has been waiting since before its VM was found, and so is worth another look. */
bool pending_has_early_wait(struct drain *drain);
/*
 * Delivers what the waits that are still going on have lasted by `now`. Those that began by `doubtful` may
 * have ended unseen, and are counted as lost.
 */
void pending_flush(struct drain *drain, uint64_t now, uint64_t doubtful);
/* Drops them all. The calls among them are counted as lost. */
void pending_drop(struct drain *drain);
/* Gives them rows in the next totals. */
void pending_move(struct drain *drain, struct totals *next);
