#include "runtime/v8/baseline.h"

#include <stdlib.h>

#include "base/cursor.h"

#define LARGEST_BYTECODE (1 << 20)

/* The first two bytecodes are prefixes, each for a width of the next one's operands. 0 if there is none. */
static size_t size_of(const struct v8_sizes *sizes, const uint8_t *at, size_t left)
{
    size_t width = at[0] + 1U < V8_WIDTHS && left > 1 ? at[0] + 1U : 0, kind = at[width > 0];
    return kind < sizes->count ? (width > 0) + sizes->bytes[width * sizes->count + kind] : 0;
}

/* The table begins with the prologue. It counts only if it ends where the bytecode does. */
static int64_t find(const struct v8_sizes *sizes, struct cursor table, const uint8_t *bytecode, size_t size,
                    uint64_t offset)
{
    int64_t found = -1;
    size_t at = 0, step = 1;
    for (uint64_t start = cursor_uleb(&table); step && at < size && table.at < table.end; at += step) {
        found = start <= offset ? (int64_t)at : found;
        start += cursor_uleb(&table);
        step = size_of(sizes, bytecode + at, size - at);
    }
    return at == size && table.at == table.end && !table.failed ? found : -1;
}

uint32_t v8_baseline_offset(struct v8_reader *reader, const struct v8_sizes *sizes, uint64_t code,
                            uint64_t offset)
{
    const struct v8_constants *constants = reader->constants;
    uint64_t array = v8_word(reader, code, constants->code_details);
    size_t size = (uint32_t)v8_small(v8_word(reader, array, 8)), table_size;
    uint8_t *table = v8_bytes(reader, v8_word(reader, code, constants->code_details + 8), &table_size);
    uint8_t *bytecode = table && size <= LARGEST_BYTECODE ? malloc(size + 1) : NULL;
    int64_t found =
        bytecode && !v8_read(&reader->walk, bytecode, size, array - 1 + (uint64_t)constants->bytecode)
            ? find(sizes, cursor_over(table, table_size), bytecode, size, offset)
            : -1;
    free(table);
    free(bytecode);
    return found < 0 ? 0 : (uint32_t)(found + constants->bytecode - 1);
}
