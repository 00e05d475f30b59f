/* All that a process has mapped, data too, for naming the addresses that samples have. */
#pragma once

#include "process/image.h"

struct region {
    uint64_t start, end;
    struct image *name; /* which only holds the path */
    bool is_stack;
};

/* Sorted; a zeroed one is empty. What was unmapped stays until something takes its place. */
typedef VECTOR(struct region) regions;

void regions_add(regions *all, const struct mapped *mapped);
void regions_copy(regions *all, const regions *from);
/* The first that ends after the address, or NULL. */
const struct region *regions_from(const regions *all, uint64_t address);
void regions_free(regions *all);
