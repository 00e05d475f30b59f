/* An object's unwind rules, compiled a block of code at a time as samples reach it. For one thread's use. */
#pragma once

#include "base/table.h"
#include "object/code/inferred.h"
#include "object/stack_copy.h"
#include "tables.h"

/* Numbers each distinct rule; there are few. Number 0 is RULE_ASK, which is right anywhere, if slow. */
struct rulebook {
    VECTOR(struct unwind_rule) rules;
    struct table numbers;
};

struct rule_block {
    uint32_t count;
    uint32_t kernel_first, kernel_epoch; /* where the kernel has these rows; the epoch is 0 until then */
    bool is_listed;                      /* and it finds them by their file */
    struct rule_row rows[];
};

/* Zeroed, with `object` set, it is ready. */
struct rules {
    struct object *object;
    struct table blocks;
    struct go_table *go;
    bool looked_for_go;
    bool has_framed_body; /* its one vast stretch with no entries keeps frame pointers, and no calling
                             convention */
    uint32_t kernel_number, kernel_epoch; /* what the kernel calls this file, likewise */
    struct inferred inferred;
    struct table ways_out;    /* by address: 1 if a search from there found none, else 2 */
    struct table frame_sizes; /* by address: see frame_pointer.c */
};

bool rulebook_init(struct rulebook *book);
uint16_t rulebook_number(struct rulebook *book, struct unwind_rule rule);
void rulebook_free(struct rulebook *book);

/* A block with one rule throughout, for the caller to free. */
struct rule_block *rule_block_of(struct rulebook *book, struct unwind_rule rule);
/* A block from the number of each byte's rule, likewise. */
struct rule_block *rule_block_from(const uint16_t numbers[BLOCK_BYTES]);
const struct unwind_rule *rule_block_find(const struct rule_block *block, const struct rulebook *book,
                                          uint64_t address);

/* The block that holds a file address; NULL only when memory runs out. */
struct rule_block *rules_block(struct rules *rules, struct rulebook *book, uint64_t address);
/* Works out a frame that a block answered with RULE_ASK. May change the state to suit the rule. */
struct unwind_rule rules_ask(struct rules *rules, uint64_t bias, struct unwind_state *state,
                             struct stack_copy *stack);
void rules_free(struct rules *rules);
