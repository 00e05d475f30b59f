/* Machine code with no tables: as a stretch of a file, and as a block of generated code. */
#include <string.h>

#include "input.h"

#include "object/unwind/trampolines.h"

#define START 0x10000

static void check_rows(const shape_rows *rows, size_t size)
{
    const struct shape_row *last = &rows->items[rows->count - 1];
    if (last->is_known || last->address != START + size)
        abort();
    for (const struct shape_row *row = rows->items; row < last; row++) {
        struct unwind_rule rule = shape_rule(row->shape);
        bool is_sound =
            rule.kind != RULE_CFA || (rule.cfa_offset >= UW_CALL_PUSH && rule.cfa_offset <= MAX_FRAME_SIZE);
        if (row->address >= row[1].address || row->function > row->address || (row->is_known && !is_sound))
            abort();
    }
}

static void try_as_trampolines(const uint8_t *data, size_t size)
{
    uint8_t window[TRAMPOLINE_WINDOW];
    uint16_t numbers[BLOCK_BYTES];
    struct rulebook book;
    for (size_t at = 0; at < sizeof window; at++)
        window[at] = data[at % size];
    memset(numbers, 0xff, sizeof numbers);
    if (!rulebook_init(&book))
        abort();
    bool is_painted = trampolines_paint(window, &book, 0, numbers);
    for (size_t at = 0; is_painted && at < BLOCK_BYTES; at++) {
        if (numbers[at] >= book.rules.count)
            abort();
    }
    rulebook_free(&book);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    uint64_t starts[] = {START, START + 1ULL + data[0], START + 257ULL + data[size - 1]};
    address_list functions = {starts, size % 4, ARRAY_LENGTH(starts)};
    struct code_stretch input = {data, START, (uint32_t)size, &functions, size & 4, size & 8 ? START : 0};
    shape_rows rows = {0};
    if (!flood(&input, &rows))
        abort();
    check_rows(&rows, size);
    free(rows.items);
    try_as_trampolines(data, size);
    return 0;
}
