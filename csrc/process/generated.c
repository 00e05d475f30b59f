#include "process/generated.h"

#include <stdlib.h>

#include "base/hash.h"
#include "object/unwind/trampolines.h"
#include "process/regex_code.h"

#define MAX_DISTINCT_BLOCKS 256

static struct rule_block *intern(struct generated_rules *rules, const uint16_t numbers[BLOCK_BYTES])
{
    uint64_t key = hash_bytes(0, numbers, BLOCK_BYTES * sizeof *numbers);
    struct rule_block *block = table_pointer(table_get(&rules->trampolines, key));
    if (block || rules->trampolines.count >= MAX_DISTINCT_BLOCKS || !(block = rule_block_from(numbers)) ||
        table_put(&rules->trampolines, key, (uintptr_t)block))
        return block;
    free(block);
    return NULL;
}

static struct rule_block *examine(struct generated_rules *rules, struct rulebook *book,
                                  struct process *process, uint64_t start)
{
    const struct mapping *mapping = process_mapping_at(process, start);
    uint8_t window[TRAMPOLINE_WINDOW] = {0};
    uint16_t numbers[BLOCK_BYTES];
    if (!mapping)
        return NULL;
    if (regex_code_precedes(process, mapping, start + BLOCK_BYTES - 1)) {
        process_note_rules(process, start, true);
        return rules->asking;
    }
    size_t before = start > mapping->start ? MAX_TRAMPOLINE_SIZE : 0;
    size_t size = before + BLOCK_BYTES + (start + BLOCK_BYTES < mapping->end ? MAX_TRAMPOLINE_SIZE : 0);
    if (reader_read(&process->reader, start - before, window + MAX_TRAMPOLINE_SIZE - before, size) !=
            (ssize_t)size ||
        !trampolines_paint(window, book, rules->common->rows[0].rule, numbers))
        return NULL;
    process_note_rules(process, start, false);
    return intern(rules, numbers);
}

struct rule_block *generated_block(struct generated_rules *rules, struct rulebook *book,
                                   struct process *process, uint64_t address)
{
    uint64_t start = address & ~(BLOCK_BYTES - 1);
    struct rule_block *block = table_pointer(table_get(&process->examined, start));
    if (block)
        return block;
    block = examine(rules, book, process, start);
    block = block ? block : rules->common;
    table_put(&process->examined, start, (uintptr_t)block);
    return block;
}

void generated_rules_free(struct generated_rules *rules)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&rules->trampolines, &cursor));)
        free(table_pointer(slot->value));
    table_clear(&rules->trampolines);
    free(rules->common);
    free(rules->asking);
}
