#include "base/vector.h"

#include <stdlib.h>
#include <string.h>

bool vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t larger = *capacity ? *capacity * 2 : 8;
    if (larger < wanted)
        larger = wanted;
    void *memory;
    memcpy(&memory, items, sizeof memory);
    memory = reallocarray(memory, larger, item_size);
    if (!memory)
        return false;
    memcpy(items, &memory, sizeof memory);
    *capacity = larger;
    return true;
}
