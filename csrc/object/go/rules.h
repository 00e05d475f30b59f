/* Unwind rules from Go's own tables, which stripping leaves in place. */
#pragma once

#include "object/go/table.h"
#include "rule.h"

typedef void rule_painter(void *context, uint64_t start, uint64_t end, struct unwind_rule rule);

/* Paints the Go functions that overlap a range. True if nothing else does. */
bool go_rules_paint(struct go_table *table, uint64_t start, uint64_t end, rule_painter *paint, void *context);
