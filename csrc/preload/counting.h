/* What is done around each call of an allocator, whether blocks are picked or all are counted. */
#pragma once

#include "preload/exact.h"
#include "preload/picks.h"

/* Returns the site. The stack is taken first: a VM's own may be the very block that is about to move. */
INLINED uint32_t taking(const void *caller)
{
    own.is_inside = true;
    return picks_every ? 0 : site_here(caller);
}

INLINED void *taken(uint32_t site, void *block, size_t size, enum origin origin, const void *before)
{
    own.frees = 0;
    if (picks_every)
        picks_take(block, size, origin);
    else
        exact_take(site, block, size, origin, before);
    own.is_inside = false;
    return block;
}

/* Between `taking` and the call, for a block that is being resized. The entry is for `exact_end_free`. */
INLINED struct entry replacing(const void *block)
{
    if (RELAXED(picks_are_followed))
        picks_give_back(block);
    return picks_every || !block ? (struct entry){0} : exact_begin_free(block, 0);
}

INLINED void giving_back(const void *block)
{
    own.frees += block != NULL;
    if (picks_every) {
        if (RELAXED(picks_are_followed))
            picks_give_back(block);
    } else if (!own.is_inside) {
        exact_free(block);
    }
}
