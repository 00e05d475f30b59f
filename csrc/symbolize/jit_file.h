/* Follows a file in which a JIT compiler announces its code, as it grows: a perf map, or a jitdump. */
#pragma once

#include "symbolize/jit_code.h"

struct jit_file {
    int fd; /* or -1 */
    uint64_t offset;
    uint64_t size;       /* at the last look */
    uint64_t written_ns; /* the same, CLOCK_REALTIME */
    uint64_t tail;    /* a hash of the bytes before `offset`, which shows a file that has been written anew */
    uint64_t last_ns; /* a jitdump's latest record, on its writer's clock */
    uint64_t items;   /* about how many have been read: a writer must not keep the reader busy for ever */
    bool has_times, is_broken;
    struct jit_code code;
};

/*
 * Both read the next megabyte or so, and return true if more is waiting. What does not say when it appeared
 * is taken to have done so at `since_ns`.
 */
bool jit_file_read_map(struct jit_file *file, uint64_t since_ns);
bool jit_file_read_dump(struct jit_file *file, uint64_t since_ns);
void jit_file_close(struct jit_file *file);
