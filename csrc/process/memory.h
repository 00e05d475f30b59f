/*
 * The one reader of a target's memory: a running process's, or a saved image. Once a process's main thread
 * has exited, its pid leads to no memory, mappings, root or program, and one of its other threads has to
 * stand in.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct address_range {
    uint64_t start, end;
};

/* A piece of a saved image. */
struct saved_part {
    uint64_t address, size;
    const uint8_t *bytes;
};

#define CACHED_LINES 64
#define CACHE_LINE_BYTES 1024ULL

/* For memory that stands still. A walker makes many small reads, and each system call lengthens a stop. */
struct read_cache {
    size_t count;
    uint64_t addresses[CACHED_LINES];
    uint8_t lines[CACHED_LINES][CACHE_LINE_BYTES];
};

/* Zeroed, with the pid or the parts set, it is ready. */
struct reader {
    pid_t pid;
    pid_t thread; /* the one that stands in; 0 for none yet, and -1 if none is to be looked for */
    const struct saved_part *parts; /* sorted, and with gaps between them */
    size_t part_count;
    struct read_cache *cache; /* may be NULL */
    /* If set, it is asked in place of all that. */
    ssize_t (*read)(void *source, uint64_t address, void *buffer, size_t size);
    void *source;
    /* Of our own process, in a signal handler: what is sure to be mapped. */
    struct address_range own_stack, own_heap;
};

/* A thread of the task's process that still has the address space, the task itself if it does; else 0. */
pid_t live_thread(pid_t task);
/* Whether a live thread has our root and our mounts. */
bool sees_our_files(pid_t thread);
/* Returns how many bytes there were, or -1 with errno set. */
ssize_t reader_read(struct reader *reader, uint64_t address, void *buffer, size_t size);
/* Reads our own memory with no system call. False unless all of it lies in the range. */
bool read_own(struct address_range range, uint64_t address, void *buffer, size_t size);
