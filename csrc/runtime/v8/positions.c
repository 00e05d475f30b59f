#include "runtime/v8/positions.h"

#include <stdlib.h>

#include "base/cursor.h"

/* The lowest bit marks a place in V8's own source. Both numbers are stored plus one. */
struct v8_position v8_position_of(uint64_t packed)
{
    return (struct v8_position){packed & 1 ? -1 : (int32_t)(packed >> 1 & 0x3fffffff) - 1,
                                (int32_t)(packed >> 31 & 0xffff) - 1};
}

static uint64_t next_difference(struct cursor *in)
{
    uint64_t folded = cursor_uleb(in);
    return folded >> 1 ^ -(folded & 1);
}

/* The sign of a step in the code tells a statement from an expression. V8 14 has two bits for such things. */
static uint32_t next_step(struct cursor *in, int32_t major)
{
    if (major >= 14)
        return (uint32_t)(cursor_uleb(in) >> 2);
    uint64_t step = next_difference(in);
    return (uint32_t)((int64_t)step < 0 ? ~step : step);
}

void v8_runs_read(struct v8_reader *reader, uint64_t table, v8_runs *runs)
{
    size_t size;
    uint8_t *bytes = v8_bytes(reader, table, &size);
    uint64_t packed = 0;
    int64_t start = -1; /* which stands for the function's entry */
    for (struct cursor in = cursor_over(bytes ? bytes : (uint8_t *)"", size); in.at < in.end;) {
        start += next_step(&in, reader->constants->major);
        packed += next_difference(&in);
        if (!vector_push(runs, (struct v8_run){start < 0 ? 0 : (uint32_t)start, v8_position_of(packed)}))
            break;
    }
    free(bytes);
}

struct v8_position v8_runs_find(const v8_runs *runs, uint64_t offset)
{
    size_t low = 0, high = runs->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (runs->items[middle].start <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? runs->items[low - 1].position : (struct v8_position){-1, -1};
}
