/* A cache of a target's pages, for a walk that makes millions of small reads. */
#pragma once

#include <string.h>

#include "process/memory.h"

#define PAGE_BYTES 4096ULL
#define CACHED_PAGES 2048

/* Zeroed, with a source, it is ready after pages_forget. */
struct pages {
    struct reader *source;
    bool has_failed; /* some read has, since the user last cleared this */
    uint64_t era;    /* the low bits of the keys that hold */
    uint64_t keys[CACHED_PAGES];
    uint8_t bytes[CACHED_PAGES][PAGE_BYTES];
};

void pages_forget(struct pages *pages);
/* Reads a range in one go, as far as it can be, and the cache has room in a row. False if none of it can. */
bool pages_fetch(struct pages *pages, uint64_t start, uint64_t end);
/* One that reads through the cache. */
struct reader pages_reader(struct pages *pages);

/* The slow way of the next. */
uint64_t pages_fetch_number(struct pages *pages, uint64_t address, size_t size);

/* A number of up to 8 bytes; 0 if it cannot be read. */
static inline uint64_t pages_number(struct pages *pages, uint64_t address, size_t size)
{
    uint64_t offset = address % PAGE_BYTES, slot = address / PAGE_BYTES % CACHED_PAGES, number = 0;
    if (offset + size > PAGE_BYTES || pages->keys[slot] != ((address - offset) | pages->era))
        return pages_fetch_number(pages, address, size);
    memcpy(&number, pages->bytes[slot] + offset, size);
    return number;
}
