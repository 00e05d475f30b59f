#include "preload/exact.h"

#include <time.h>

#include "preload/known.h"
#include "preload/walkers.h"

/* It orders entries among the kernel's records of a VM's collections. */
static uint64_t time_for(const struct channel *channel)
{
    struct timespec now;
    if (!channel->tells_times || clock_gettime(CLOCK_MONOTONIC, &now) < 0)
        return 0;
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void exact_take(uint32_t site, const void *block, size_t size, enum origin origin, const void *before)
{
    if (block && origin != MAPPED && size >= SMALLEST_NOTED && RELAXED(notes_blocks))
        block_note(block, size);
    struct link *link = site && block && size ? link_at_hand() : NULL;
    if (!link)
        return;
    size_t words = origin == MAPPED ? 5 : link->channel->follows_frees ? 4 : 2;
    uint64_t time = time_for(link->channel);
    struct entry entry = entry_begin(link, words, site);
    if (!entry.channel)
        return;
    const uint64_t fields[] = {size, (uintptr_t)block, time, (uintptr_t)before};
    for (size_t i = 1; i < words; i++)
        entry_put(&entry, i, fields[i - 1]);
    entry_end(&entry, (enum entry_kind)(ENTRY_TAKEN + origin));
}

/* Returns an entry that has the address and the time, if prof follows frees. */
INLINED struct entry begin_giving_back(const void *block, size_t words, size_t run)
{
    const struct since_fork *process = RELAXED(since_fork);
    if (SELDOM(process && RELAXED(process->unlocked)))
        python_stand_clear();
    struct link *link = link_at_hand();
    if (!link || !link->channel->follows_frees)
        return (struct entry){0};
    uint64_t time = time_for(link->channel);
    struct entry entry = entry_begin(link, words, run < LAST_SITE ? (uint32_t)run : LAST_SITE);
    if (entry.channel) {
        entry_put(&entry, 1, (uintptr_t)block);
        entry_put(&entry, 2, time);
    }
    return entry;
}

struct entry exact_begin_free(const void *block, size_t run)
{
    if (RELAXED(notes_blocks))
        block_forget(block);
    return block ? begin_giving_back(block, 3, run) : (struct entry){0};
}

void exact_free(const void *block)
{
    own.is_inside = true;
    struct entry entry = exact_begin_free(block, own.frees);
    exact_end_free(&entry, true);
    own.is_inside = false;
}

void exact_unmap(const void *start, size_t size)
{
    pages_forget(start, size);
    struct entry entry = begin_giving_back(start, 4, 0);
    if (entry.channel) {
        entry_put(&entry, 3, size);
        entry_end(&entry, ENTRY_UNMAPPED);
    }
}
