#include "perf/ring.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool perf_ring_map(struct perf_ring *ring, int fd, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    *ring = (struct perf_ring){.page = (void *)memory, .data = memory + page, .size = size};
    return true;
}

void perf_ring_unmap(struct perf_ring *ring)
{
    if (ring->page)
        munmap(ring->page, (size_t)(ring->data - (uint8_t *)ring->page) + ring->size);
    ring->page = NULL;
}

void perf_ring_mark(struct perf_ring *ring)
{
    /* Acquire: the records before the head are then visible too. */
    ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

bool perf_ring_copy(const struct perf_ring *ring, void *buffer, size_t size)
{
    if (ring->head - ring->tail < size || size > ring->size)
        return false;
    size_t at = ring->tail & (ring->size - 1), first = size < ring->size - at ? size : ring->size - at;
    memcpy(buffer, ring->data + at, first);
    memcpy((uint8_t *)buffer + first, ring->data, size - first);
    return true;
}

static void move_tail(struct perf_ring *ring, uint64_t tail)
{
    /* Release: the kernel may overwrite the record only after we have read it. */
    ring->tail = tail;
    __atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
}

const struct perf_event_header *perf_ring_peek(struct perf_ring *ring, void *spare)
{
    struct perf_event_header header;
    if (!perf_ring_copy(ring, &header, sizeof header))
        return NULL;
    if (header.size < sizeof header || header.size % 8 || header.size > ring->head - ring->tail ||
        header.size > ring->size) {
        move_tail(ring, ring->head); /* there is no finding the next record */
        return NULL;
    }
    size_t at = ring->tail & (ring->size - 1);
    if (header.size <= ring->size - at)
        return (const void *)(ring->data + at);
    perf_ring_copy(ring, spare, header.size);
    return spare;
}

void perf_ring_release(struct perf_ring *ring, const struct perf_event_header *record)
{
    move_tail(ring, ring->tail + record->size);
}
