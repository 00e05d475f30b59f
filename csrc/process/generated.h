/* The rules of code that is in no file. */
#pragma once

#include "process/process.h"

/* Zeroed, with its two blocks set, it is ready. */
struct generated_rules {
    struct rule_block *common; /* follow the frame pointer */
    struct rule_block *asking; /* see regex_code_rule */
    struct table trampolines;  /* blocks, by their content */
};

/* The block that holds an address, borrowed. The first question about one reads the process's memory. */
struct rule_block *generated_block(struct generated_rules *rules, struct rulebook *book,
                                   struct process *process, uint64_t address);
void generated_rules_free(struct generated_rules *rules);
