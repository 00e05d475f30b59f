/* What all parts of the library use. Its system calls go round any other library that has taken their names.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define INLINED static inline __attribute__((always_inline))
#define NOT_INLINED __attribute__((noinline))
#define OF_THREAD _Thread_local __attribute__((tls_model("initial-exec")))
#define SELDOM(condition) __builtin_expect(!!(condition), 0)
#define RELAXED(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

#pragma GCC visibility push(hidden)

enum origin { NEW, RESIZED, MAPPED };

extern OF_THREAD struct own {
    bool is_inside; /* the allocator or this library is running, and what it takes is its own */
    size_t frees;   /* since the thread last took a block */
} own;

/* Zeroed pages, with an advice for madvise or 0. NULL if there are none. */
void *pages_new(size_t size, int sharing, int advice);
void pages_free(void *pages, size_t size);
/* Sleeps while a word has a value, for up to so long. Returns 0 or the errno, and keeps errno itself. */
int word_wait(const void *word, uint32_t value, long nanoseconds);
/* Waits for other threads to bring a count to zero, though not for ever. */
void count_wait(const atomic_int *count);

#pragma GCC visibility pop
