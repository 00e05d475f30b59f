#include "base/ranges.h"

#include <stdlib.h>
#include <string.h>

#define LOOK_BACK 64

bool ranges_add(indexed_ranges *ranges, uint64_t start, uint64_t size, uint32_t value)
{
    return vector_push(ranges,
                       (struct indexed_range){start, size > UINT32_MAX ? UINT32_MAX : (uint32_t)size, value});
}

static void sort_by_byte(const struct indexed_range *from, struct indexed_range *to, size_t count,
                         unsigned shift)
{
    size_t places[257] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i].start >> shift & 0xff) + 1]++;
    for (size_t i = 1; i < 256; i++)
        places[i] += places[i - 1];
    for (size_t i = 0; i < count; i++)
        to[places[from[i].start >> shift & 0xff]++] = from[i];
}

/* A radix sort: the addresses of one file differ in three or four bytes, and qsort takes five times as long.
 */
bool ranges_sort(indexed_ranges *ranges)
{
    uint64_t varying = 0;
    bool sorted = true;
    for (size_t i = 1; i < ranges->count; i++) {
        varying |= ranges->items[i].start ^ ranges->items[0].start;
        sorted &= ranges->items[i - 1].start <= ranges->items[i].start;
    }
    if (sorted)
        return true;
    struct indexed_range *spare = malloc(ranges->count * sizeof *spare);
    if (!spare) {
        ranges->count = 0;
        return false;
    }
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!(varying >> shift & 0xff))
            continue;
        struct indexed_range *from = ranges->items;
        sort_by_byte(from, spare, ranges->count, shift);
        ranges->items = spare;
        spare = from;
    }
    ranges->capacity = ranges->count;
    free(spare);
    return true;
}

/* Without a branch to mispredict, and with both of the next probes on their way from memory. */
size_t ranges_rank(const indexed_ranges *ranges, uint64_t address)
{
    size_t low = 0;
    for (size_t count = ranges->count; count > 1; count -= count / 2) {
        __builtin_prefetch(&ranges->items[low + count / 4]);
        __builtin_prefetch(&ranges->items[low + count / 2 + count / 4]);
        low += count / 2 & -(size_t)(ranges->items[low + count / 2].start <= address);
    }
    return ranges->count ? low + (ranges->items[low].start <= address) : 0;
}

const struct indexed_range *ranges_find(const indexed_ranges *ranges, uint64_t address)
{
    size_t rank = ranges_rank(ranges, address);
    for (size_t back = 1; back <= rank && back <= LOOK_BACK; back++) {
        const struct indexed_range *range = &ranges->items[rank - back];
        if (address - range->start < range->size)
            return range;
    }
    return NULL;
}
