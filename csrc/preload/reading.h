/*
 * How the walkers read their own process with no fault. They follow only what the running code itself relies
 * on, and even so only into pages that the kernel has said are there. A mere guess is read only if it is the
 * start of a block that has not been freed, and no thread can free it meanwhile.
 */
#pragma once

#include "preload/link.h"

#define SMALLEST_PAGE 4096
#define KNOWN_PAGES 8192
/* No two noted blocks begin in one granule, so each has a byte to itself. */
#define GRANULE 64
#define SMALLEST_NOTED 96
#define SMALLEST_GUESSED 184

enum note {
    NOTE_PLACE = 7, /* in its granule, in words */
    NOTE_LIVE = 8,
    NOTE_LARGE = 16,   /* enough for a guess */
    NOTE_WATCHED = 32, /* its free counts in `watched_frees` */
};

#pragma GCC visibility push(hidden)

extern _Atomic uint64_t known_pages[KNOWN_PAGES];
extern atomic_bool notes_blocks; /* once set it stays so, in a forked child too */
extern _Atomic uint64_t watched_frees;

bool page_check(uint64_t address);
void pages_forget(const void *start, size_t size);

void block_note(const void *block, size_t size);
/* Before it is freed. */
void block_forget(const void *block);
/* False unless a noted block begins there. */
bool block_watch(uint64_t address);
/* False unless the bytes lie at the start of a large block, or a word after it. */
bool read_guess(void *into, size_t size, uint64_t address);

#pragma GCC visibility pop

INLINED bool page_is_readable(uint64_t address)
{
    uint64_t key = address | (SMALLEST_PAGE - 1);
    return address &&
           (RELAXED(known_pages[address / SMALLEST_PAGE % KNOWN_PAGES]) == key || page_check(address));
}

/* For up to a page's worth. */
INLINED bool is_readable(uint64_t address, size_t size)
{
    return page_is_readable(address) &&
           (address % SMALLEST_PAGE + size <= SMALLEST_PAGE || page_is_readable(address + size - 1));
}

#define NO_PAGE (1ULL << 63)

/* The same, where the start of the page that was last found so is kept. */
INLINED bool is_readable_near(uint64_t *page, uint64_t address, size_t size)
{
    if (address - *page <= SMALLEST_PAGE - size)
        return true;
    bool is_so = is_readable(address, size);
    *page = is_so ? address - address % SMALLEST_PAGE : *page;
    return is_so;
}

typedef uint64_t __attribute__((may_alias, aligned(1))) any_word;
typedef uint64_t __attribute__((may_alias, aligned(1), vector_size(16))) any_pair;
typedef uint32_t __attribute__((may_alias, aligned(1))) any_int;

/* These three are for what is known to be readable. */
INLINED uint64_t word_at(uint64_t address)
{
    return *(const any_word *)address;
}

INLINED uint32_t int_at(uint64_t address)
{
    return *(const any_int *)address;
}

INLINED uint8_t byte_at(uint64_t address)
{
    return *(const uint8_t *)address;
}

/* Not with memcpy, in which a sanitizer of the program's would find fault. */
INLINED void copy_from(void *into, size_t size, uint64_t address)
{
    size_t at = 0;
    for (; at + 16 <= size; at += 16)
        *(any_pair *)((uint8_t *)into + at) = *(const any_pair *)(address + at);
    for (; at + 8 <= size; at += 8)
        *(any_word *)((uint8_t *)into + at) = word_at(address + at);
    for (; at < size; at++)
        ((uint8_t *)into)[at] = byte_at(address + at);
}

INLINED bool read_bytes(void *into, size_t size, uint64_t address)
{
    if (size && !is_readable(address, size))
        return false;
    copy_from(into, size, address);
    return true;
}
