/* Counting every block: each is an entry in the ring, and so is its free if prof follows those. */
#pragma once

#include "preload/sites.h"

#pragma GCC visibility push(hidden)

/* The site is 0 if prof is not counting. `before` is where remapped pages were. */
void exact_take(uint32_t site, const void *block, size_t size, enum origin origin, const void *before);
/*
 * These come before the allocator is called, since another thread may get the address at once. The first
 * leaves its entry for `exact_end_free`, which is told whether the block did go.
 */
struct entry exact_begin_free(const void *block, size_t run);
void exact_free(const void *block);
void exact_unmap(const void *start, size_t size);

#pragma GCC visibility pop

INLINED void exact_end_free(struct entry *entry, bool is_freed)
{
    if (entry->channel)
        entry_end(entry, is_freed ? ENTRY_FREED : ENTRY_VOID);
}
