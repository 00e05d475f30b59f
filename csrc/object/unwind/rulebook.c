#include <stdlib.h>

#include "base/hash.h"
#include "object/unwind/rules.h"

#define RUN 8 /* bytes of code that are compared at once */

bool rulebook_init(struct rulebook *book)
{
    *book = (struct rulebook){0};
    return vector_push(&book->rules, (struct unwind_rule){.kind = RULE_ASK});
}

uint16_t rulebook_number(struct rulebook *book, struct unwind_rule rule)
{
    if (rule.kind == RULE_ASK && !rule.flags)
        return 0;
    uint64_t key = hash_bytes(0, &rule, sizeof rule), number = table_get(&book->numbers, key);
    if (!number && book->rules.count < MAX_RULES && vector_push(&book->rules, rule)) {
        number = book->rules.count - 1;
        table_put(&book->numbers, key, number);
    }
    return (uint16_t)number;
}

void rulebook_free(struct rulebook *book)
{
    free(book->rules.items);
    table_clear(&book->numbers);
}

struct rule_block *rule_block_of(struct rulebook *book, struct unwind_rule rule)
{
    struct rule_block *block = calloc(1, sizeof *block + sizeof *block->rows);
    if (block)
        block->rows[block->count++].rule = rulebook_number(book, rule);
    return block;
}

struct rule_block *rule_block_from(const uint16_t numbers[BLOCK_BYTES])
{
    struct rule_row rows[BLOCK_BYTES];
    size_t count = 1;
    rows[0] = (struct rule_row){0, numbers[0]};
    for (size_t at = 1; at < BLOCK_BYTES; at++) {
        while (at + RUN <= BLOCK_BYTES - 1 &&
               memcmp(numbers + at - 1, numbers + at, RUN * sizeof *numbers) == 0)
            at += RUN;
        if (numbers[at] != numbers[at - 1])
            rows[count++] = (struct rule_row){(uint16_t)at, numbers[at]};
    }
    struct rule_block *block = calloc(1, sizeof *block + count * sizeof *rows);
    if (block)
        memcpy(block->rows, rows, (block->count = (uint32_t)count) * sizeof *rows);
    return block;
}

const struct unwind_rule *rule_block_find(const struct rule_block *block, const struct rulebook *book,
                                          uint64_t address)
{
    uint32_t low = 0, high = block->count;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        if (block->rows[middle].offset <= address % BLOCK_BYTES)
            low = middle;
        else
            high = middle;
    }
    return &book->rules.items[block->rows[low].rule];
}
