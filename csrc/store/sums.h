/* Weights added up over stacks: by node of the call tree, and by group of frames. */
#pragma once

#include <stdbool.h>

#include "store/stacks.h"

/* A node of the call tree: first its weight, and then its number among those that are kept. */
union tree_node {
    double weight;
    struct {
        uint32_t number; /* of a node that is left out, that of its nearest caller that is not */
        bool is_kept;
    };
};

/*
 * Given the weight of the stacks that end in each of the nodes from 0 to `last`, keeps the root and those
 * through which at least `least` passes. Weights are not negative. Numbers count up from the root's 0,
 * callers first.
 */
void sums_prune(const struct stack_table *stacks, union tree_node *nodes, size_t last, double least);

/*
 * Gives each of the nodes from 0 to `last` the class of its innermost frame whose class is above 1, or else
 * the highest of its frames'.
 */
void sums_classify(const struct stack_table *stacks, uint32_t *nodes, size_t last, const uint32_t *class_of);

/* A long double holds any sum of 64-bit integers exactly. */
struct group_sum {
    long double weight;
    size_t row; /* the last that was added */
};

/* Adds the weight of a row, whose number is not 0, once to the group of each frame of its stack. */
void sums_add_to_groups(const struct stack_table *stacks, uint32_t stack, size_t row, long double weight,
                        const uint32_t *group_of, struct group_sum *groups);
