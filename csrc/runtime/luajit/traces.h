/* Finds the trace that an address lies in, and keeps those that have been read. */
#pragma once

#include "runtime/luajit/trace.h"

#define RUNNING 2 /* the entry after the header and the first coroutine */

/*
 * Borrowed until the next call. The entries are a sample's, with a function at RUNNING. NULL if the
 * address is in no trace, or that cannot be read.
 */
struct trace *traces_find(struct tracing tracing, const struct vm_entry *entries, uint64_t address);
/* Before the cache is freed. */
void traces_free(struct vm_cache *cache);
