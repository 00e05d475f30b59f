#include "sampler/allocations/collections.h"

#define SWEEP_RUN 12  /* frees with no allocation between them; growing a table takes two */
#define MOST_GROWTH 5 /* a collector begins when the heap has doubled, and ends before it does again */

void collections_note_free(struct collections *collections, uint64_t size, uint64_t made, uint64_t time,
                           uint64_t run)
{
    collections->held -= size;
    if (run < SWEEP_RUN)
        return;
    if (!collections->began || made > collections->began) {
        collections->earlier = collections->began;
        collections->began = time;
        collections->reached = made;
        collections->held_at_sweep = collections->held;
    }
    collections->reached = made < collections->reached ? made : collections->reached;
}

void collections_note_whole(struct collections *collections, uint64_t time)
{
    collections->began = time;
    collections->reached = 0;
    collections->held_at_sweep = collections->held;
}

/* None is taken to be with no sweep at all, or if the heap has grown so far that they must have found
 * nothing. */
bool collections_have_yet_to_judge(const struct collections *collections, uint64_t made)
{
    if (!collections->began ||
        (collections->is_seen_whole && collections->held / MOST_GROWTH > collections->held_at_sweep))
        return false;
    return made > collections->began ||
           (made < collections->reached && collections->earlier && made > collections->earlier);
}
