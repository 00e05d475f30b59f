#include "store/sums.h"

void sums_prune(const struct stack_table *stacks, union tree_node *nodes, size_t last, double least)
{
    for (uint32_t id = (uint32_t)last; id != STACKS_EMPTY; id--)
        nodes[stacks_top(stacks, id).parent].weight += nodes[id].weight;
    nodes[STACKS_EMPTY] = (union tree_node){.number = 0, .is_kept = true};
    for (uint32_t id = 1, kept = 0; id <= last; id++) {
        bool is_kept = nodes[id].weight >= least;
        uint32_t number = is_kept ? ++kept : nodes[stacks_top(stacks, id).parent].number;
        nodes[id] = (union tree_node){.number = number, .is_kept = is_kept};
    }
}

void sums_classify(const struct stack_table *stacks, uint32_t *nodes, size_t last, const uint32_t *class_of)
{
    nodes[STACKS_EMPTY] = 0;
    for (uint32_t id = 1; id <= last; id++) {
        uint32_t own = class_of[stacks_top(stacks, id).frame], callers = nodes[stacks_top(stacks, id).parent];
        nodes[id] = own > 1 || own > callers ? own : callers;
    }
}

void sums_add_to_groups(const struct stack_table *stacks, uint32_t stack, size_t row, long double weight,
                        const uint32_t *group_of, struct group_sum *groups)
{
    for (; stack != STACKS_EMPTY; stack = stacks_top(stacks, stack).parent) {
        struct group_sum *group = &groups[group_of[stacks_top(stacks, stack).frame]];
        if (group->row != row)
            *group = (struct group_sum){group->weight + weight, row};
    }
}
