/* Reads the records that the kernel writes to a perf event's mapped buffer. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PERF_RECORD_MAX 65536

struct perf_ring {
    struct perf_event_mmap_page *page; /* NULL if it is not mapped */
    const uint8_t *data;
    size_t size; /* a power of two */
    uint64_t head, tail;
};

bool perf_ring_map(struct perf_ring *ring, int fd, size_t size);
void perf_ring_unmap(struct perf_ring *ring);
/* Notes how far the kernel has written. Reading stops there. */
void perf_ring_mark(struct perf_ring *ring);
/* Copies the first bytes of the next record. False if there is none, or it is shorter. */
bool perf_ring_copy(const struct perf_ring *ring, void *buffer, size_t size);
/*
 * The next record, or NULL. One that wraps around is joined in `spare`, which holds PERF_RECORD_MAX bytes.
 * It stays valid until perf_ring_release.
 */
const struct perf_event_header *perf_ring_peek(struct perf_ring *ring, void *spare);
void perf_ring_release(struct perf_ring *ring, const struct perf_event_header *record);
