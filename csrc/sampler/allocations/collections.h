/*
 * Which of a VM's blocks have survived a collection, told from the frees alone. A sweep frees many blocks in
 * a row, goes from the newest to the oldest, and frees none that was made after it began.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* One process's. Zeroed, it is ready. Times are 0 until there is one. */
struct collections {
    uint64_t began, earlier; /* the latest sweep, and the one before */
    uint64_t reached;        /* the time of the oldest block that the latest has freed */
    bool is_seen_whole;      /* the VM has been seen from its start, so the next two count */
    uint64_t held, held_at_sweep;
};

/* `run` counts this free and those just before it. */
void collections_note_free(struct collections *collections, uint64_t size, uint64_t made, uint64_t time,
                           uint64_t run);
/* The program has asked for a whole one, which has ended. One that frees nothing shows in no other way. */
void collections_note_whole(struct collections *collections, uint64_t time);
/* Whether a block may be garbage that no sweep has come to. */
bool collections_have_yet_to_judge(const struct collections *collections, uint64_t made);
