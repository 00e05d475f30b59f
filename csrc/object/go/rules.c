#include "object/go/rules.h"

#define FUNCTION_ALIGNMENT 16

/* These start over on the scheduler's stack and never return. */
static bool is_root(const struct go_function *function)
{
    return function->flags & GO_TOP_FRAME || strcmp(function->name, "runtime.mcall") == 0 ||
           strcmp(function->name, "runtime.morestack") == 0;
}

static struct unwind_rule rule_for(const struct go_function *function, int32_t depth)
{
    struct unwind_rule rule = leaf_rule();
    bool switches_stack = function->flags & GO_SP_WRITE;
    if (is_root(function))
        return (struct unwind_rule){.kind = RULE_STOP, .status = STATUS_COMPLETE};
    /* Without a frame there is no telling whether it has switched stacks yet. */
    if (depth < 0 || (!depth && switches_stack))
        return (struct unwind_rule){.kind = RULE_STOP, .status = STATUS_UNSUPPORTED_RULE};
    if (!depth)
        return rule;
    /* x86-64 keeps both words at the top of a frame; arm64 at its bottom, the frame pointer just below it. */
    rule.flags = 0;
    rule.cfa_offset += depth;
    rule.ra = UW_CALL_PUSH ? -8 : -depth;
    rule.fp_offset = rule.ra - 8;
    rule.places = PLACE_AT_CFA;
    if (switches_stack) {
        rule.cfa_register = UW_FP;
        rule.cfa_offset = -rule.fp_offset;
    }
    return rule;
}

bool go_rules_paint(struct go_table *table, uint64_t start, uint64_t end, rule_painter *paint, void *context)
{
    bool only_go = true;
    for (uint64_t at = start; at < end;) {
        struct go_function function;
        bool found = go_table_find(table, at, &function) && function.end > at, has_ranges = false;
        if (found) {
            struct go_range range = go_table_sp_ranges(table, &function);
            for (; go_range_next(&range) && range.start < end; has_ranges = true)
                paint(context, range.start, range.end, rule_for(&function, range.value));
        }
        only_go &= has_ranges;
        at = found ? function.end : (at | (FUNCTION_ALIGNMENT - 1)) + 1;
    }
    return only_go;
}
