/*
 * Reads a running process. Once its main thread has exited, its pid leads to no memory, mappings, root or
 * program, and one of its other threads has to stand in.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Zeroed, with the pid set, it is ready. */
struct reader {
    pid_t pid;
    pid_t thread; /* the one that stands in; 0 for none yet, and -1 if none is to be looked for */
};

/* A thread of the task's process that still has the address space, the task itself if it does; else 0. */
pid_t live_thread(pid_t task);
/* Whether a live thread has our root and our mounts. */
bool sees_our_files(pid_t thread);
/* Returns how many bytes there were, or -1 with errno set. */
ssize_t reader_read(struct reader *reader, uint64_t address, void *buffer, size_t size);
