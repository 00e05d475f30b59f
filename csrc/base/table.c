#include "base/table.h"

#include <stdlib.h>

#include "base/hash.h"

static size_t home_of(const struct table *table, uint64_t key)
{
    return hash_mix(0, key) & (table->capacity - 1);
}

/* The key's slot, or the free one where it belongs. */
static struct table_slot *probe(const struct table *table, uint64_t key)
{
    size_t at = home_of(table, key);
    while (table->slots[at].value && table->slots[at].key != key)
        at = (at + 1) & (table->capacity - 1);
    return &table->slots[at];
}

static bool grow(struct table *table)
{
    struct table larger = {.count = table->count, .capacity = table->capacity ? table->capacity * 2 : 16};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(table, &cursor));)
        *probe(&larger, slot->key) = *slot;
    free(table->slots);
    *table = larger;
    return true;
}

uint64_t table_get(const struct table *table, uint64_t key)
{
    return table->count ? probe(table, key)->value : 0;
}

bool table_put(struct table *table, uint64_t key, uint64_t value)
{
    if (table->count >= table->capacity / 4 * 3 && !grow(table))
        return false;
    struct table_slot *slot = probe(table, key);
    table->count += !slot->value;
    *slot = (struct table_slot){key, value};
    return true;
}

void table_remove(struct table *table, uint64_t key)
{
    if (!table_get(table, key))
        return;
    size_t mask = table->capacity - 1, hole = (size_t)(probe(table, key) - table->slots);
    /* Pull later entries back over the hole, so that no search stops short of them. */
    for (size_t at = (hole + 1) & mask; table->slots[at].value; at = (at + 1) & mask) {
        if (((at - home_of(table, table->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole].value = 0;
    table->count--;
}

struct table_slot *table_next(const struct table *table, size_t *cursor)
{
    while (*cursor < table->capacity) {
        struct table_slot *slot = &table->slots[(*cursor)++];
        if (slot->value)
            return slot;
    }
    return NULL;
}

void table_clear(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}
