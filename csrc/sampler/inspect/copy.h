/*
 * A process's memory in a temporary file that has no name. Copying takes a fraction of the time of a walk,
 * and so shortens the stop; and a file keeps it out of our own memory.
 */
#pragma once

#include "sampler/inspect/resident.h"

struct copied_piece {
    uint64_t address, size, offset;
};

/* With `fd` negative, and the rest zeros, it is closed. */
struct memory_copy {
    int fd;
    struct reader *live; /* for what is not copied */
    VECTOR(struct copied_piece) pieces;
};

/* False unless there is room for so many bytes. */
bool copy_open(struct memory_copy *copy, struct reader *live, uint64_t bytes);
/* Replaces what it has. A second time is faster. */
bool copy_take(struct memory_copy *copy);
struct reader copy_reader(struct memory_copy *copy);
void copy_close(struct memory_copy *copy);
