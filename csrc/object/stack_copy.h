/* The parts of a thread's stack that came with a sample. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "wire.h"

struct stack_copy {
    struct stack_part {
        uint64_t address, size;
        const uint8_t *bytes;
    } parts[MAX_COPIED_BLOCKS];
    size_t count;
    size_t last_used;
    /* While the thread stands still: adds a part that has the word at an address, or fails. Else NULL. */
    bool (*extend)(struct stack_copy *copy, uint64_t address);
};

static inline bool stack_copy_find(struct stack_copy *copy, uint64_t address, void *word)
{
    for (size_t tried = 0, at = copy->last_used; tried < copy->count; tried++, at = (at + 1) % copy->count) {
        const struct stack_part *part = &copy->parts[at];
        if (part->size >= 8 && address - part->address <= part->size - 8) {
            memcpy(word, part->bytes + (address - part->address), 8);
            copy->last_used = at;
            return true;
        }
    }
    return false;
}

/* Returns 0 if the word at that address was copied. */
static inline int stack_copy_read(struct stack_copy *copy, uint64_t address, void *word)
{
    bool has = stack_copy_find(copy, address, word) ||
               (copy->extend && copy->extend(copy, address) && stack_copy_find(copy, address, word));
    return has ? 0 : -1;
}
