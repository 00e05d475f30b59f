/* Sampling by bytes: only the blocks that are picked, and their frees, cost a probe. */
#pragma once

#include "preload/probes.h"

#define BUCKET_BITS 15

#pragma GCC visibility push(hidden)

extern size_t picks_every; /* 0 until the library is set up, and where it counts every block */
extern OF_THREAD struct points {
    int64_t ahead;  /* the bytes to the next point */
    uint64_t rest;  /* from that to the end of its stretch */
    uint64_t noise; /* 0 before the first point is drawn */
} points;
extern atomic_bool picks_are_followed; /* by prof, to their frees. Mappings always are, for mremap. */
/* Of the picked blocks that are not yet freed, in each bucket. It is what a free usually stops at. */
extern _Atomic uint8_t picks_counts[1 << BUCKET_BITS];

void picks_consider(const void *block, size_t size, enum origin origin);
bool picks_forget(const void *block);

#pragma GCC visibility pop

INLINED size_t picks_bucket(const void *block)
{
    return (uintptr_t)block * 0x9e3779b97f4a7c15ULL >> (64 - BUCKET_BITS);
}

INLINED void picks_take(const void *block, size_t size, enum origin origin)
{
    points.ahead = (int64_t)((uint64_t)points.ahead - size);
    if (SELDOM(points.ahead < 0 || size >= picks_every))
        picks_consider(block, size, origin);
}

/* Before the block is freed, since another thread may get its address at once. True if it was picked. */
INLINED bool picks_give_back(const void *block)
{
    return SELDOM(RELAXED(picks_counts[picks_bucket(block)])) && picks_forget(block);
}
