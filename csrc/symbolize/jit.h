/* The names that one process gives to the code it generates. Safe from any thread. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "symbolize/answer.h"

/* As a version: whatever is at the address now. */
#define JIT_LATEST 0

struct jit_source;

/* `pid` is in our namespace. NULL only when memory runs out; every function here takes NULL. */
struct jit_source *jit_source_new(pid_t pid);
/* The same for a process that was forked then (CLOCK_MONOTONIC), and so has the code that its parent had. */
struct jit_source *jit_source_fork(struct jit_source *parent, pid_t pid, uint64_t time_ns);
void jit_source_free(struct jit_source *source);
/* The process has mapped a jitdump file. The path is as the process sees it. */
void jit_source_add_dump(struct jit_source *source, const char *path);
/* Tells apart the code that lived at one address at different times (CLOCK_MONOTONIC). */
uint32_t jit_source_version(struct jit_source *source, uint64_t address, uint64_t time_ns);
/* A version together with the start of the address's region. A version by itself is a place with no region.
 */
uint64_t jit_place(uint32_t version, uint64_t address, uint64_t region);
/* Resets and fills in the answer, whose name is put in `name`. Code with no name starts at its region. */
void jit_source_name(struct jit_source *source, uint64_t address, uint64_t place, struct answer *answer,
                     char *name, size_t size);
