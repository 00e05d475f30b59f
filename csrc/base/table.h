/* A hash table from 64-bit keys to values that are not zero. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table_slot {
    uint64_t key, value;
};

struct table {
    struct table_slot *slots;
    size_t count, capacity;
};

/* Zero if the key is absent. */
uint64_t table_get(const struct table *table, uint64_t key);
/* False when memory runs out. */
bool table_put(struct table *table, uint64_t key, uint64_t value);
void table_remove(struct table *table, uint64_t key);
/* Visits each entry, from *cursor = 0. The table must not change meanwhile. */
struct table_slot *table_next(const struct table *table, size_t *cursor);
/* Leaves the table empty and usable. */
void table_clear(struct table *table);

static inline void *table_pointer(uint64_t value)
{
    return (void *)(uintptr_t)value;
}
