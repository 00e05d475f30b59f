#include "process/pages.h"

void pages_forget(struct pages *pages)
{
    if (++pages->era < PAGE_BYTES)
        return;
    memset(pages->keys, 0, sizeof pages->keys);
    pages->era = 1;
}

bool pages_fetch(struct pages *pages, uint64_t start, uint64_t end)
{
    start -= start % PAGE_BYTES;
    size_t first = start / PAGE_BYTES % CACHED_PAGES, count = (end - start + PAGE_BYTES - 1) / PAGE_BYTES;
    count = count < CACHED_PAGES - first ? count : CACHED_PAGES - first;
    ssize_t got = reader_read(pages->source, start, pages->bytes[first], count * PAGE_BYTES);
    for (size_t i = 0; got > 0 && i * PAGE_BYTES < (size_t)got; i++)
        pages->keys[first + i] =
            (i + 1) * PAGE_BYTES <= (size_t)got ? (start + i * PAGE_BYTES) | pages->era : 0;
    return got >= (ssize_t)PAGE_BYTES;
}

static ssize_t read_cached(void *source, uint64_t address, void *buffer, size_t size)
{
    struct pages *pages = source;
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t at = address + done, offset = at % PAGE_BYTES, slot = at / PAGE_BYTES % CACHED_PAGES;
        if (pages->keys[slot] != ((at - offset) | pages->era) && !pages_fetch(pages, at, at + 1))
            return done ? (ssize_t)done : -1;
        part = size - done < PAGE_BYTES - offset ? size - done : PAGE_BYTES - offset;
        memcpy((uint8_t *)buffer + done, pages->bytes[slot] + offset, part);
    }
    return (ssize_t)size;
}

uint64_t pages_fetch_number(struct pages *pages, uint64_t address, size_t size)
{
    uint64_t number = 0;
    if (read_cached(pages, address, &number, size) == (ssize_t)size)
        return number;
    pages->has_failed = true;
    return 0;
}

struct reader pages_reader(struct pages *pages)
{
    return (struct reader){pages->source->pid, pages->source->thread, .read = read_cached, .source = pages};
}
