/* One process's blocks that are not yet freed, or those that there were when their bytes were most. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "sampler/allocations/collections.h"

struct block {
    uint64_t address;
    uint64_t base;  /* the address that an inner allocator gave it, by which it may be freed too; or 0 */
    uint64_t asked; /* its own bytes */
    uint64_t size;  /* those that it stands for: more for a sample, and 0 if it does not count */
    uint64_t time;
    uint64_t heap;   /* that it can be destroyed with, or 0 */
    uint64_t number; /* the ledger's: in the order of its blocks, from 1 */
    uint32_t site;   /* the caller's own */
    bool is_mapping;
    bool is_collected; /* a VM's collector decides when it is freed */
};

struct release {
    uint64_t address, time;
    uint64_t run; /* how many blocks the thread has freed in a row */
    uint32_t tid;
};

typedef VECTOR(struct block) block_list;

/* Zeroed, with the first two set as wanted, it is ready. */
struct ledger {
    bool is_for_peak;
    struct collections collections;
    bool has_failed; /* for want of memory */

    block_list blocks; /* those with no number are spare, and their sites link them */
    uint32_t first_spare;
    struct table by_address, mappings; /* 1 + a block's index, by each address and by itself */
    uint64_t bytes, count, most, count_at_peak;
    block_list
        gone; /* the peak's that have been freed since, or what the last state had when it was closed */
    uint32_t closing; /* the thread that is closing a state, or 0 */
    bool is_closed;
};

void ledger_add(struct ledger *ledger, struct block block);
/* NULL if there is none. It lasts until the next change. */
const struct block *ledger_find(const struct ledger *ledger, uint64_t address);
/* Gives a block its base, if it has none. */
void ledger_set_base(struct ledger *ledger, uint64_t address, uint64_t base);
/* Takes a block out, as though it had never been. */
void ledger_withdraw(struct ledger *ledger, uint64_t address);
void ledger_free(struct ledger *ledger, struct release release);
/* Frees pages, which may be a part of a mapping, or several. */
void ledger_unmap(struct ledger *ledger, uint64_t start, uint64_t size);
void ledger_destroy_heap(struct ledger *ledger, uint64_t heap);
/* The old program's blocks were never freed, but are no part of the new one's peak. */
void ledger_note_exec(struct ledger *ledger);
/* A thread has begun to close a VM's state, or with 0 has ended. That frees all, but does not show that none
 * leaked. */
void ledger_note_closing(struct ledger *ledger, uint32_t tid);
/* Visits the blocks that count, from *cursor = 0. Those that may be garbage go to `unjudged` instead. */
const struct block *ledger_next(struct ledger *ledger, size_t *cursor, uint64_t *unjudged);
void ledger_clear(struct ledger *ledger);
