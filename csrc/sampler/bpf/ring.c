#include "sampler/bpf/ring.h"

#include <linux/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

bool bpf_ring_map(struct bpf_ring *ring, int fd, size_t size, size_t longest)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (consumer == MAP_FAILED)
        return false;
    /* The data follows itself, so that a record can run past its end. Only as much as one can reach is
     * mapped. */
    size_t overrun = BPF_RINGBUF_HDR_SZ + longest, mapped = page + size + (overrun < size ? overrun : size);
    *ring = (struct bpf_ring){consumer, .size = size, .mapped = mapped, .tail = *(uint64_t *)consumer};
    uint8_t *producer = mmap(NULL, mapped, PROT_READ, MAP_SHARED, fd, (off_t)page);
    if (producer == MAP_FAILED)
        return false;
    ring->producer = (const uint64_t *)producer;
    ring->data = producer + page;
    return true;
}

void bpf_ring_unmap(struct bpf_ring *ring)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (ring->consumer)
        munmap(ring->consumer, page);
    if (ring->producer)
        munmap((void *)ring->producer, ring->mapped);
}

void bpf_ring_mark(struct bpf_ring *ring)
{
    ring->head = __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
}

void bpf_ring_release(struct bpf_ring *ring)
{
    /* Release: the caller is done with the last record, and the kernel may reuse its space. */
    __atomic_store_n(ring->consumer, ring->tail, __ATOMIC_RELEASE);
}

const void *bpf_ring_next(struct bpf_ring *ring, size_t *size)
{
    for (;;) {
        bpf_ring_release(ring);
        if (ring->tail >= ring->head)
            return NULL;
        const uint8_t *header = ring->data + (ring->tail & (ring->size - 1));
        /* Acquire: the kernel clears the busy bit after it has filled the record. */
        uint32_t length = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
        if (length & BPF_RINGBUF_BUSY_BIT)
            return NULL;
        *size = length & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT;
        ring->tail += (*size + BPF_RINGBUF_HDR_SZ + 7) & ~7ULL;
        if (!(length & BPF_RINGBUF_DISCARD_BIT) && ring->tail <= ring->head)
            return header + BPF_RINGBUF_HDR_SZ;
    }
}

const void *bpf_rings_next(struct bpf_ring *rings, size_t count, uint64_t until, size_t *size, bool *blocked)
{
    struct bpf_ring *earliest = NULL;
    for (struct bpf_ring *ring = rings; ring < rings + count; ring++) {
        if (!ring->front)
            ring->front = bpf_ring_next(ring, &ring->front_size);
        *blocked = !ring->front && ring->tail < ring->head;
        if (*blocked)
            return NULL;
        uint64_t time = ring->front && ring->front_size >= 16 ? ((const uint64_t *)ring->front)[1] : 0;
        if (ring->front && time <= until) {
            earliest = ring;
            until = time;
        }
    }
    const void *record = earliest ? earliest->front : NULL;
    if (earliest) {
        *size = earliest->front_size;
        earliest->front = NULL;
    }
    return record;
}
