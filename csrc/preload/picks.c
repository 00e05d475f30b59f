#include "preload/picks.h"

#include <time.h>

#define BUCKET_SIZE 8
#define OVERFLOWED 0x80

size_t picks_every;
atomic_bool picks_are_followed;
OF_THREAD struct points points;
_Atomic uint8_t picks_counts[1 << BUCKET_BITS];
/* The addresses are inverted, or a leak checker would take the blocks to be held. */
static _Atomic uintptr_t picked[1 << BUCKET_BITS][BUCKET_SIZE];

static void remember(const void *block)
{
    size_t bucket = picks_bucket(block);
    for (size_t i = 0; i < BUCKET_SIZE; i++) {
        if (atomic_compare_exchange_strong(&picked[bucket][i], &(uintptr_t){0}, ~(uintptr_t)block)) {
            picks_counts[bucket]++;
            return;
        }
    }
    picks_counts[bucket] |= OVERFLOWED;
}

static bool take_out(const void *block)
{
    size_t bucket = picks_bucket(block);
    for (size_t i = 0; block && i < BUCKET_SIZE; i++) {
        if (atomic_compare_exchange_strong(&picked[bucket][i], &(uintptr_t){~(uintptr_t)block}, 0)) {
            picks_counts[bucket]--;
            return true;
        }
    }
    return picks_counts[bucket] & OVERFLOWED;
}

bool picks_forget(const void *block)
{
    if (!take_out(block))
        return false;
    prof_freed(block, own.frees);
    return true;
}

/* A thread's bytes fall into stretches of equal length, and each has one point at a random place. */
static void draw_point(void)
{
    struct timespec now;
    if (!points.noise && clock_gettime(CLOCK_MONOTONIC, &now) == 0)
        points.noise = (uintptr_t)&points ^ (uint64_t)now.tv_nsec << 20 ^ (uint64_t)now.tv_sec;
    uint64_t mixed = points.noise += 0x9e3779b97f4a7c15ULL;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93ULL;
    uint64_t place = (mixed ^ mixed >> 32) % picks_every;
    points.ahead += (int64_t)(points.rest + place);
    points.rest = picks_every - place;
}

/* A block stands for a stretch for each point in it. One of that size or more stands for itself. */
void picks_consider(const void *block, size_t size, enum origin origin)
{
    bool is_small = block && size < picks_every;
    size_t weight = block && !is_small ? size : 0;
    points.ahead += is_small ? 0 : (int64_t)size;
    if (is_small && !points.noise)
        draw_point();
    for (; is_small && points.ahead < 0; weight += picks_every)
        draw_point();
    if (weight) {
        if (!RELAXED(picks_are_followed) && is_probed((uintptr_t)prof_freed))
            picks_are_followed = true;
        if (origin == MAPPED || RELAXED(picks_are_followed))
            remember(block);
        prof_allocated(block, size, weight, origin);
    }
}
