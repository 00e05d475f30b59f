/* A file's code that a program has moved into anonymous memory at the same address, as for huge pages. */
#pragma once

#include "object/elf/object.h"
#include "process/memory.h"

/* The part of a range where a file that was loaded with that bias has code; empty if there is none. */
struct address_range copy_overlap(const struct object *object, uint64_t bias, struct address_range range);
/*
 * The bias at which a file, of which `offset` is mapped at `start`, has code in a range. False if it has
 * none.
 */
bool copy_find_bias(const struct object *object, uint64_t start, uint64_t offset, struct address_range range,
                    uint64_t *bias);
/* Whether memory holds the file's bytes, by a look at `address` and at places all over the overlap. */
bool copy_matches(struct reader *reader, const struct object *object, uint64_t bias,
                  struct address_range overlap, uint64_t address);
