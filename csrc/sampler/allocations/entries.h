/* Reads one process's ring: its sites become rows of the totals, and its blocks their weights or a ledger's.
 */
#pragma once

#include "preload/channel.h"
#include "sampler/allocations/ledger.h"
#include "sampler/drain.h"

/* Zeroed, with the first five set, it is ready. */
struct entries {
    struct drain *drain;
    struct channel *channel;
    struct ledger *ledger; /* NULL if all blocks count; its sites are rows */
    pid_t pid;
    uint8_t source; /* of its rows */

    uint64_t tail, lost;
    uint32_t last_stamp;
    VECTOR(struct known_thread) threads; /* by their numbers */
    VECTOR(struct known_site) sites;
};

/* How far to read. */
struct reach {
    uint64_t end, time;
    uint64_t settled; /* the kernel's records of the entries before this have come, or never will */
    bool is_last;     /* no thread is left to finish an entry */
};

/* These two take the kernel's records of the library's probes. */
void entries_note_thread(struct entries *entries, uint64_t number, const struct sample_record *head);
void entries_note_site(struct entries *entries, uint64_t site, struct process *process,
                       struct raw_sample *sample);
void entries_rename_thread(struct entries *entries, pid_t tid, const char *name, size_t size);
/* Where the ring ends now. */
uint64_t entries_end(const struct entries *entries);
/* False if it has stopped short of the end. */
bool entries_read(struct entries *entries, struct reach reach);
/* Reads one site out of turn, for its thread to go on. */
void entries_read_ahead(struct entries *entries, uint64_t position);
/* Adds a block to the totals, whose lock is not held. */
void entries_count(struct drain *drain, uint32_t row, uint64_t size);
void entries_free(struct entries *entries);
