/*
 * The memory that a process with the preloaded library shares with prof. The library writes each allocation
 * to its ring, and prof the rules and the VMs that a walk needs. Prof trusts none of it.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/hash.h"
#include "tables.h"

#define CHANNEL_RING_WORDS (1U << 20)
#define CHANNEL_BLOCKS (1U << 15)
#define CHANNEL_ROWS (1U << 20)
#define CHANNEL_ANSWERS 1024
#define SITE_BITS 28
#define THREAD_BITS 20
/* Prof remembers so many of the latest sites, and the library uses none that is half as old. */
#define KEPT_SITES (1U << 22)

enum channel_state {
    CHANNEL_NEW, /* prof has yet to answer */
    CHANNEL_ON,
    CHANNEL_PAUSED,
    CHANNEL_DESERTED, /* the library has found its probes gone */
    CHANNEL_CLOSED,   /* its owner has ended; a parent that has shared it by vfork needs another */
};

enum channel_walker { WALKER_NONE, WALKER_LUA, WALKER_PYTHON };

/* Of the interpreter's own, for Python's walker to call. */
enum channel_function { FOR_OWN_STATE, FOR_HOLDS_LOCK, FOR_IS_ENDING, CHANNEL_FUNCTIONS };

struct channel_vm {
    struct vm_place place;
    struct vm_settings settings;
    uint64_t walker;
    uint64_t functions[CHANNEL_FUNCTIONS];
};

/* The rules of 4 KiB of code. With no rows, a walk through it is left to the kernel. */
struct channel_block {
    _Atomic uint64_t key; /* its last address; written last */
    uint32_t first, count;
};

/* A site is a stack, by a number that the library gives it. */
enum entry_kind {
    ENTRY_UNFINISHED, /* it is being written */
    ENTRY_VOID,
    ENTRY_SITE,     /* a site_heading, the native frames from the leaf, and the VMs' sections */
    ENTRY_TAKEN,    /* the size; with `follows_frees`, the address and the time */
    ENTRY_RESIZED,  /* likewise */
    ENTRY_MAPPED,   /* likewise, and then the address that the pages had before, or 0 */
    ENTRY_FREED,    /* the address and the time; in place of a site, how many frees have come in a row */
    ENTRY_UNMAPPED, /* the address, the time and the size */
};

/* The first word of an entry. Until it is written it is 0, and so are the others. */
union entry_heading {
    struct {
        uint64_t kind : 3, words : 13, thread : THREAD_BITS, site : SITE_BITS;
    };
    uint64_t word;
};

union site_heading {
    struct {
        uint16_t frames, status;
    };
    uint64_t word;
};

#define MAX_ENTRY_WORDS (2 + MAX_USER_FRAMES + MAX_RUNTIME_WORDS)

_Static_assert(MAX_ENTRY_WORDS < 1 << 13 && sizeof(union entry_heading) == 8, "a heading is one word");

struct channel {
    /* The library's. */
    _Alignas(64) _Atomic uint64_t head;
    _Atomic uint64_t lost;

    /* Prof's. */
    _Alignas(64) _Atomic uint64_t tail;
    _Atomic uint32_t progress; /* changes as long as it is worth waiting for an answer */
    _Alignas(64) _Atomic uint32_t state;
    _Atomic uint32_t owner; /* the pid */
    _Atomic uint32_t epoch; /* odd while the VMs change, or the rules are dropped */
    _Atomic uint32_t age;   /* changes four times a second */
    uint32_t follows_frees, tells_times, depth, vm_count;
    uint64_t address_mask;
    struct channel_vm vms[MAX_VMS];
    _Atomic uint32_t answers[CHANNEL_ANSWERS]; /* futexes: the latest ticket of each that has its answer */
    struct channel_block blocks[CHANNEL_BLOCKS];
    struct unwind_rule rules[MAX_RULES];
    struct rule_row rows[CHANNEL_ROWS];

    _Alignas(64) _Atomic uint64_t ring[CHANNEL_RING_WORDS];
};

/* The arguments of the library's two probes. */
enum { BELL_CHANNEL, BELL_OWNER, BELL_THREAD, BELL_TICKET, BELL_POSITION, BELL_IS_NEWS };
enum { STACK_CHANNEL, STACK_OWNER, STACK_SITE, STACK_MISSING };

/* An address's block, or the free place where it belongs; NULL if there is neither. */
static inline struct channel_block *channel_block_of(struct channel *channel, uint64_t address)
{
    uint64_t key = address | (BLOCK_BYTES - 1), home = hash_mix(0, key);
    for (uint32_t i = 0; i < CHANNEL_BLOCKS; i++) {
        struct channel_block *block = &channel->blocks[(home + i) % CHANNEL_BLOCKS];
        uint64_t found = atomic_load_explicit(&block->key, memory_order_acquire);
        if (!found || found == key)
            return block;
    }
    return NULL;
}
