/* LuaJIT's own allocator. A state calls that through a pointer, in whose place the library puts its
 * own. */
#pragma once

#include "preload/common.h"

#pragma GCC visibility push(hidden)

/* Pages that the thread has just mapped, and that may be about to hold a new state; else NULL. */
extern OF_THREAD void *luajit_candidate;

/* Of readable and writable pages. `caller` has asked for them. */
void luajit_note_mapping(void *start, size_t size, int flags, const void *caller);
void luajit_note_unmapping(const void *start, size_t size);
/* At the thread's next call after the mapping. */
void luajit_look(void);

#pragma GCC visibility pop
