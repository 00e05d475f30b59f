#include "object/spans.h"

#include <stdlib.h>
#include <string.h>

#define LOOK_BACK 64

bool spans_add(span_list *spans, uint64_t start, uint64_t size, uint32_t value)
{
    return vector_push(spans, (struct span){start, size > UINT32_MAX ? UINT32_MAX : (uint32_t)size, value});
}

static void sort_by_byte(const struct span *from, struct span *to, size_t count, unsigned shift)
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
bool spans_sort(span_list *spans)
{
    uint64_t varying = 0;
    bool sorted = true;
    for (size_t i = 1; i < spans->count; i++) {
        varying |= spans->items[i].start ^ spans->items[0].start;
        sorted &= spans->items[i - 1].start <= spans->items[i].start;
    }
    if (sorted)
        return true;
    struct span *spare = malloc(spans->count * sizeof *spare);
    if (!spare) {
        spans->count = 0;
        return false;
    }
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!(varying >> shift & 0xff))
            continue;
        struct span *from = spans->items;
        sort_by_byte(from, spare, spans->count, shift);
        spans->items = spare;
        spare = from;
    }
    spans->capacity = spans->count;
    free(spare);
    return true;
}

/* Without a branch to mispredict, and with both of the next probes on their way from memory. */
size_t spans_rank(const span_list *spans, uint64_t address)
{
    size_t low = 0;
    for (size_t count = spans->count; count > 1; count -= count / 2) {
        __builtin_prefetch(&spans->items[low + count / 4]);
        __builtin_prefetch(&spans->items[low + count / 2 + count / 4]);
        low += count / 2 & -(size_t)(spans->items[low + count / 2].start <= address);
    }
    return spans->count ? low + (spans->items[low].start <= address) : 0;
}

const struct span *spans_find(const span_list *spans, uint64_t address)
{
    size_t rank = spans_rank(spans, address);
    for (size_t back = 1; back <= rank && back <= LOOK_BACK; back++) {
        const struct span *span = &spans->items[rank - back];
        if (address - span->start < span->size)
            return span;
    }
    return NULL;
}
