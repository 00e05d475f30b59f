#include "sampler/allocations/ledger.h"

#include <stdlib.h>

/* Before anything is freed, and at the end. */
static void note_peak(struct ledger *ledger)
{
    if (ledger->is_for_peak && ledger->bytes > ledger->most) {
        ledger->most = ledger->bytes;
        ledger->count_at_peak = ledger->count;
        ledger->gone.count = 0;
    }
}

static void take_out(struct ledger *ledger, uint64_t id)
{
    struct block *block = &ledger->blocks.items[id - 1];
    ledger->bytes -= block->size;
    if (!block->base || table_get(&ledger->by_address, block->address) == id)
        table_remove(&ledger->by_address, block->address);
    if (block->base && table_get(&ledger->by_address, block->base) == id)
        table_remove(&ledger->by_address, block->base);
    if (block->is_mapping)
        table_remove(&ledger->mappings, id);
    *block = (struct block){.site = ledger->first_spare};
    ledger->first_spare = (uint32_t)id;
}

static void release(struct ledger *ledger, uint64_t id)
{
    const struct block *block = &ledger->blocks.items[id - 1];
    if (block->number <= ledger->count_at_peak)
        ledger->has_failed |= !vector_push(&ledger->gone, *block);
    take_out(ledger, id);
}

/* A block that had the address has lost its free. */
static void release_any(struct ledger *ledger, uint64_t address)
{
    uint64_t id = table_get(&ledger->by_address, address);
    if (id)
        release(ledger, id);
}

static void enter(struct ledger *ledger, struct block block)
{
    if (!block.address || !block.size)
        return;
    release_any(ledger, block.address);
    if (block.base)
        release_any(ledger, block.base);
    uint64_t id = ledger->first_spare ? ledger->first_spare : ledger->blocks.count + 1;
    if (id > UINT32_MAX || !vector_reserve(&ledger->blocks, id) ||
        !table_put(&ledger->by_address, block.address, id)) {
        ledger->has_failed = true;
        return;
    }
    ledger->blocks.count += !ledger->first_spare;
    ledger->first_spare = ledger->first_spare ? ledger->blocks.items[id - 1].site : 0;
    block.number = ++ledger->count;
    ledger->blocks.items[id - 1] = block;
    ledger->bytes += block.size;
    ledger->has_failed |= (block.base && !table_put(&ledger->by_address, block.base, id)) ||
                          (block.is_mapping && !table_put(&ledger->mappings, id, id));
}

void ledger_add(struct ledger *ledger, struct block block)
{
    /* A host that goes on with another state has not leaked the last. */
    if (block.is_collected && ledger->is_closed && !ledger->closing) {
        ledger->is_closed = ledger->collections.is_seen_whole = false;
        ledger->gone.count = 0;
    }
    ledger->collections.held += block.is_collected ? block.size : 0;
    enter(ledger, block);
}

const struct block *ledger_find(const struct ledger *ledger, uint64_t address)
{
    uint64_t id = table_get(&ledger->by_address, address);
    return id ? &ledger->blocks.items[id - 1] : NULL;
}

void ledger_set_base(struct ledger *ledger, uint64_t address, uint64_t base)
{
    uint64_t id = table_get(&ledger->by_address, address);
    if (!id || !base || ledger->blocks.items[id - 1].base || table_get(&ledger->by_address, base) == id)
        return;
    release_any(ledger, base);
    ledger->blocks.items[id - 1].base = base;
    ledger->has_failed |= !table_put(&ledger->by_address, base, id);
}

void ledger_withdraw(struct ledger *ledger, uint64_t address)
{
    uint64_t id = table_get(&ledger->by_address, address);
    if (id)
        take_out(ledger, id);
}

void ledger_free(struct ledger *ledger, struct release given)
{
    uint64_t id = table_get(&ledger->by_address, given.address);
    if (!id)
        return;
    const struct block *block = &ledger->blocks.items[id - 1];
    note_peak(ledger);
    if (block->is_collected && ledger->closing && ledger->closing == given.tid)
        ledger->has_failed |= !vector_push(&ledger->gone, *block);
    else if (block->is_collected)
        collections_note_free(&ledger->collections, block->size, block->time, given.time, given.run);
    release(ledger, id);
}

static void keep_part(struct ledger *ledger, struct block whole, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    whole.size = (uint64_t)((__uint128_t)whole.size * (end - start) / whole.asked);
    whole.asked = end - start;
    whole.address = start;
    whole.base = 0;
    enter(ledger, whole);
}

void ledger_unmap(struct ledger *ledger, uint64_t start, uint64_t size)
{
    note_peak(ledger);
    const struct block *whole = ledger_find(ledger, start);
    if (whole && whole->is_mapping && whole->asked == size) {
        release_any(ledger, start);
        return;
    }
    block_list touched = {0};
    size_t cursor = 0;
    for (struct table_slot *slot; ledger->blocks.items && (slot = table_next(&ledger->mappings, &cursor));) {
        const struct block *block = &ledger->blocks.items[slot->value - 1];
        if (block->address < start + size && start < block->address + block->asked)
            ledger->has_failed |= !vector_push(&touched, *block);
    }
    for (size_t i = 0; i < touched.count; i++) {
        struct block block = touched.items[i];
        release_any(ledger, block.address);
        keep_part(ledger, block, block.address, start);
        keep_part(ledger, block, start + size, block.address + block.asked);
    }
    free(touched.items);
}

void ledger_destroy_heap(struct ledger *ledger, uint64_t heap)
{
    note_peak(ledger);
    for (size_t i = 0; heap && i < ledger->blocks.count; i++) {
        if (ledger->blocks.items[i].heap == heap)
            release(ledger, i + 1);
    }
}

void ledger_note_exec(struct ledger *ledger)
{
    note_peak(ledger);
    for (size_t i = 0; i < ledger->blocks.count; i++) {
        if (ledger->is_for_peak && ledger->blocks.items[i].number)
            release(ledger, i + 1);
        ledger->blocks.items[i].heap = 0;
    }
    table_clear(&ledger->by_address);
    table_clear(&ledger->mappings);
}

void ledger_note_closing(struct ledger *ledger, uint32_t tid)
{
    if (ledger->is_for_peak)
        return;
    ledger->closing = tid;
    if (tid) {
        ledger->is_closed = true;
        ledger->gone.count = 0;
    }
}

const struct block *ledger_next(struct ledger *ledger, size_t *cursor, uint64_t *unjudged)
{
    note_peak(ledger);
    while (*cursor < ledger->gone.count + ledger->blocks.count) {
        size_t at = (*cursor)++;
        const struct block *block = at < ledger->gone.count ? &ledger->gone.items[at]
                                                            : &ledger->blocks.items[at - ledger->gone.count];
        if (!block->number || (ledger->is_for_peak && block->number > ledger->count_at_peak))
            continue;
        if (ledger->is_for_peak || !block->is_collected ||
            !collections_have_yet_to_judge(&ledger->collections, block->time))
            return block;
        *unjudged += block->size;
    }
    return NULL;
}

void ledger_clear(struct ledger *ledger)
{
    free(ledger->blocks.items);
    free(ledger->gone.items);
    table_clear(&ledger->by_address);
    table_clear(&ledger->mappings);
    *ledger = (struct ledger){0};
}
