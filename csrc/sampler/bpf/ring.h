/* Reads a BPF ring buffer up to a noted point, which libbpf's own reader cannot do. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bpf_ring {
    uint64_t *consumer;
    const uint64_t *producer;
    const uint8_t *data; /* its start is mapped again after its end, so no record wraps */
    size_t size;
    uint64_t head, tail;
    const void *front; /* read by bpf_rings_next, but not yet given out */
    size_t front_size;
    size_t mapped; /* the bytes from the producer on */
};

/* `longest` bounds the size of a record. */
bool bpf_ring_map(struct bpf_ring *ring, int fd, size_t size, size_t longest);
void bpf_ring_unmap(struct bpf_ring *ring);
/* Notes how far the kernel has written. Reading stops there. */
void bpf_ring_mark(struct bpf_ring *ring);
/* The next record, valid until the next call; NULL at the mark, or at a record that is still being written.
 */
const void *bpf_ring_next(struct bpf_ring *ring, size_t *size);
/* Gives the last record's space back, as the next call would. */
void bpf_ring_release(struct bpf_ring *ring);
/*
 * The earliest record of several marked rings, by the time in its second word; NULL if that is after `until`.
 * `*blocked` says that a ring's next record is still being written, so that there is no telling the earliest.
 */
const void *bpf_rings_next(struct bpf_ring *rings, size_t count, uint64_t until, size_t *size, bool *blocked);
