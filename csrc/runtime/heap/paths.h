/* The ways by which a heap's objects are held, as a tree of names, and the bytes at each. */
#pragma once

#include "base/table.h"
#include "base/vector.h"

#define PATH_ROOT 0
#define MAX_OBJECT_TYPES 12

struct path {
    uint32_t parent, name;
    uint16_t depth, children;
    uint32_t sums[MAX_OBJECT_TYPES]; /* 1 + an index of `sums`, by type */
};

struct path_sum {
    uint32_t path, type;
    uint64_t bytes, objects;
};

/* Zeroed, it is empty. A path's number is 1 + its index, and so is a name's. */
struct paths {
    VECTOR(struct path) paths;
    VECTOR(char *) names;
    VECTOR(struct path_sum) sums;
    struct table path_numbers, name_numbers;
    bool is_out_of_memory;
};

/* 0 only when memory runs out. */
uint32_t paths_name(struct paths *paths, const char *text);
/*
 * One step further. A path that would say the same thing twice running, as a list's does, says it once. So
 * that names which come from data cannot make paths without end, `other` stands in for them after a while.
 */
uint32_t paths_step(struct paths *paths, uint32_t path, uint32_t name, uint32_t other);
void paths_count(struct paths *paths, uint32_t path, unsigned type, uint64_t bytes, uint64_t objects);
void paths_clear(struct paths *paths);
