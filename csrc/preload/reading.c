#include "preload/reading.h"

#include <errno.h>
#include <sys/mman.h>

#define REGION_BYTES (64ULL << 20)
#define REGIONS 4096

struct region {
    uint64_t number;
    _Atomic uint8_t notes[REGION_BYTES / GRANULE];
};

extern const char __libc_single_threaded
    __attribute__((weak)); // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

_Atomic uint64_t known_pages[KNOWN_PAGES];
atomic_bool notes_blocks;
_Atomic uint64_t watched_frees;
static _Atomic(struct region *) regions[REGIONS];

/* A futex is the one way to ask that every sandbox allows. Hardly any word has this value, so it does not
 * sleep. */
bool page_check(uint64_t address)
{
    int result = word_wait((const void *)(address & ~3ULL), 0xa5c3e1f7, 0);
    if (result != EAGAIN && result != ETIMEDOUT)
        return false;
    atomic_store_explicit(&known_pages[address / SMALLEST_PAGE % KNOWN_PAGES], address | (SMALLEST_PAGE - 1),
                          memory_order_relaxed);
    return true;
}

void pages_forget(const void *start, size_t size)
{
    for (size_t i = 0; i <= size / SMALLEST_PAGE && i < KNOWN_PAGES; i++) {
        _Atomic uint64_t *known = &known_pages[((uintptr_t)start / SMALLEST_PAGE + i) % KNOWN_PAGES];
        if (RELAXED(*known) - (uintptr_t)start < size + SMALLEST_PAGE)
            atomic_store_explicit(known, 0, memory_order_relaxed);
    }
}

INLINED bool is_alone(void)
{
    return &__libc_single_threaded && __libc_single_threaded;
}

/* NULL if its region has no notes. */
INLINED _Atomic uint8_t *note_of(uint64_t address)
{
    struct region *region =
        atomic_load_explicit(&regions[address / REGION_BYTES % REGIONS], memory_order_acquire);
    return region && region->number == address / REGION_BYTES
               ? &region->notes[address % REGION_BYTES / GRANULE]
               : NULL;
}

INLINED uint8_t note_for(uint64_t address)
{
    return (uint8_t)(NOTE_LIVE | address % GRANULE / 8);
}

INLINED bool is_of(uint8_t note, uint64_t address)
{
    return (note & (NOTE_LIVE | NOTE_PLACE)) == note_for(address);
}

NOT_INLINED static _Atomic uint8_t *add_region(uint64_t address)
{
    _Atomic(struct region *) *slot = &regions[address / REGION_BYTES % REGIONS];
    struct region *region = *slot ? NULL : pages_new(sizeof *region, MAP_PRIVATE, 0), *none = NULL;
    if (region) {
        region->number = address / REGION_BYTES;
        if (!atomic_compare_exchange_strong(slot, &none, region))
            pages_free(region, sizeof *region);
    }
    return note_of(address);
}

void block_note(const void *block, size_t size)
{
    uint64_t address = (uintptr_t)block;
    _Atomic uint8_t *note = note_of(address);
    if (note || (note = add_region(address)))
        atomic_store_explicit(note, note_for(address) | (size >= SMALLEST_GUESSED ? NOTE_LARGE : 0),
                              memory_order_relaxed);
}

void block_forget(const void *block)
{
    _Atomic uint8_t *note = note_of((uintptr_t)block);
    uint8_t was = note ? RELAXED(*note) : 0;
    if (!is_of(was, (uintptr_t)block))
        return;
    if (was & NOTE_WATCHED)
        watched_frees++;
    if (!(was & NOTE_LARGE) || is_alone()) {
        atomic_store_explicit(note, 0, memory_order_relaxed);
        return;
    }
    *note = 0;
    if (SELDOM(since_fork->guessing))
        count_wait(&since_fork->guessing);
}

bool block_watch(uint64_t address)
{
    _Atomic uint8_t *note = note_of(address);
    uint8_t was = note ? RELAXED(*note) : 0;
    if (is_of(was, address) && !(was & NOTE_WATCHED))
        *note |= NOTE_WATCHED;
    return is_of(was, address);
}

bool read_guess(void *into, size_t size, uint64_t address)
{
    uint64_t start = address & ~15ULL;
    _Atomic uint8_t *note = note_of(start);
    uint8_t wanted = note_for(start) | NOTE_LARGE;
    if (!note || RELAXED(*note) != wanted || address - start + size > SMALLEST_GUESSED)
        return false;
    if (is_alone())
        return read_bytes(into, size, address);
    since_fork->guessing++;
    bool is_read = *note == wanted && read_bytes(into, size, address);
    since_fork->guessing--;
    return is_read;
}
