/* The functions that prof has its probes on. Each does nothing. */
#pragma once

#include "preload/channel.h"
#include "preload/common.h"

/* A program that starts without having called this has lost the library. */
void prof_loaded(void);
/* The library has come between a LuaJIT and its allocator. */
void prof_hooked(void);

/* When it samples. `run` is how many blocks the thread has freed since it last took one. */
void prof_allocated(const void *block, size_t size, size_t weight, enum origin origin);
void prof_freed(const void *block, size_t run);

/* Wakes prof. With a ticket it answers, once it has read the ring up to the position, or the news there. */
void prof_bell(struct channel *channel, size_t owner, size_t thread, size_t ticket, uint64_t position,
               size_t is_news);
/* Has the kernel walk a site. With the address of code that has no rules, prof then gives those of its
 * frames. */
void prof_stack(struct channel *channel, size_t owner, size_t site, uint64_t missing);

/* Whether prof is there to see one of those called: a probe takes the place of its first instruction. */
bool is_probed(uintptr_t function);
