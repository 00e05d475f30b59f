/*
 * The compiler makes steps in the order in which it meets bytecode, though none for what it has seen before.
 * So a step may come from any node that could have made it, and that lies on a path which has such a node for
 * each step before it and after. Steps that say nothing of their own, as loads do, go with the next that
 * does.
 */
#include <math.h>
#include <stdlib.h>

#include "runtime/luajit/paths.h"

#define MAX_CELLS (4 << 20)

/* How well a step goes with a node. Only the best kind that is within reach counts. */
enum fit { FIT_NONE, FIT_LOOSE, FIT_EXACT };

/* Whether bytecode of that role can make a step. The role 0 asks if any can; a builtin always can. */
static bool can_make(char role, const struct ir_step *step)
{
#define ROLES(...) (strchr(((const char[]){__VA_ARGS__, '\0'}), role) != NULL)
    switch (step->role) {
    case IR_ROLE_ORDER:
        return ROLES(CODE_COMPARES, CODE_ENTERS_LOOP, CODE_REPEATS, CODE_HAS_INDEX);
    case IR_ROLE_ADD:
        if (!step->is_float) /* which an index turns a sum into */
            return ROLES(CODE_ADDS, CODE_SUBTRACTS, CODE_REPEATS, CODE_HAS_INDEX);
        return step->doubles ? ROLES(CODE_ADDS, CODE_MULTIPLIES) : ROLES(CODE_ADDS, CODE_REPEATS);
    case IR_ROLE_SUBTRACT:
        return step->is_float ? ROLES(CODE_SUBTRACTS, CODE_CALCULATES)
                              : ROLES(CODE_SUBTRACTS, CODE_HAS_INDEX);
    case IR_ROLE_MULTIPLY:
        return ROLES(CODE_MULTIPLIES, CODE_DIVIDES, CODE_CALCULATES);
    case IR_ROLE_DIVIDE:
        return ROLES(CODE_DIVIDES, CODE_CALCULATES);
    case IR_ROLE_MATH:
        return ROLES(CODE_CALCULATES);
    case IR_ROLE_BITS:
        return ROLES(CODE_CALCULATES, CODE_MULTIPLIES, CODE_OTHER);
    case IR_ROLE_FIXED_KEY:
    case IR_ROLE_KEY:
    case IR_ROLE_NEW_KEY:
    case IR_ROLE_INDEX:
    case IR_ROLE_LOAD:
    case IR_ROLE_STORE:
        return ROLES(CODE_HAS_INDEX);
    case IR_ROLE_UPVALUE:
        return ROLES(CODE_HAS_UPVALUE);
    case IR_ROLE_C_LOAD:
    case IR_ROLE_C_STORE:
        return ROLES(CODE_HAS_INDEX, CODE_HAS_FIELD);
    case IR_ROLE_C_CALL:
        return !role;
    case IR_ROLE_TABLE:
        return ROLES(CODE_MAKES_TABLE);
    case IR_ROLE_TEXT:
        return ROLES(CODE_JOINS);
    case IR_ROLE_CALL:
        return ROLES(CODE_MEASURES, CODE_COMPARES, CODE_CALCULATES);
    default:
        return step->checks_builtin && !role;
    }
#undef ROLES
}

static bool is_metamethod(const char *key)
{
    return key && strncmp(key, "__", 2) == 0;
}

static bool is_arithmetic(char role)
{
    return role == IR_ROLE_ADD || role == IR_ROLE_SUBTRACT || role == IR_ROLE_MULTIPLY ||
           role == IR_ROLE_DIVIDE;
}

/* The builtins that can make a step. */
static unsigned work_for(const struct ir_step *step)
{
    if (step->role == IR_ROLE_C_CALL)
        return WORK_C_CALL;
    if (step->checks_builtin)
        return WORK_CHECK;
    if (step->role == IR_ROLE_TEXT)
        return WORK_TEXT;
    if (step->role == IR_ROLE_BITS)
        return WORK_BITS | WORK_OTHER;
    bool is_math = is_arithmetic(step->role) || step->role == IR_ROLE_MATH || step->role == IR_ROLE_CALL ||
                   step->role == IR_ROLE_ORDER;
    return WORK_OTHER | (is_math ? WORK_MATH : 0);
}

/* One that a node would have to bear out: if none does, the paths are too narrow. */
static bool is_telling(const struct ir_step *step)
{
    return step->callee != NO_FUNCTION || step->role == IR_ROLE_RETURN ||
           (step->key && !is_metamethod(step->key));
}

static enum fit fit_of(const struct trace *trace, const struct ir_step *step, const struct node *node)
{
    if (step->callee != NO_FUNCTION)
        return node->is_entry && trace->calls.items[node->at.call].function == step->callee ? FIT_EXACT
                                                                                            : FIT_NONE;
    if (step->role == IR_ROLE_RETURN)
        return node->is_landing && node->at.call == step->target.call ? FIT_EXACT : FIT_NONE;
    /* The next snapshot was taken before it ran. */
    if (node->is_end && !node->is_start && node->role != CODE_REPEATS && node->role != CODE_ENTERS_LOOP)
        return FIT_NONE;
    if (step->key && node->key)
        return strcmp(step->key, node->key) == 0 ? FIT_EXACT : FIT_NONE;
    if (!can_make(node->role, step))
        return node->work & work_for(step) ? FIT_LOOSE : FIT_NONE;
    if (step->role == IR_ROLE_C_STORE && !node->is_store)
        return FIT_NONE;
    bool has_number = is_arithmetic(step->role) && step->number != 0;
    if (!has_number || node->number == 0)
        return FIT_LOOSE;
    return fabs(node->number) == fabs(step->number) || 1 / node->number == step->number ? FIT_EXACT
                                                                                        : FIT_LOOSE;
}

/* Whether a node has nothing more to make after that step. */
static bool is_spent(const struct ir_step *step, const struct node *node)
{
    if (step->role == IR_ROLE_C_CALL || step->role == IR_ROLE_C_STORE)
        return step->role == IR_ROLE_C_CALL || !node->work;
    if (node->role == CODE_HAS_INDEX)
        return step->role == IR_ROLE_INDEX;
    return step->is_float && (node->role == CODE_ADDS || node->role == CODE_SUBTRACTS ||
                              node->role == CODE_MULTIPLIES || node->role == CODE_DIVIDES);
}

struct matching {
    const struct tracing *tracing;
    struct paths paths;
    size_t first, count; /* steps */
    uint8_t *cells;      /* a row of nodes for each step, and three more */
    enum { STEP_GOES_WITH_NEXT, STEP_GOES_WITH_LAST, STEP_IS_MATCHED } * kinds;
};

static uint8_t *row_of(const struct matching *matching, size_t step)
{
    return matching->cells + step * matching->paths.nodes.count;
}

/* A load or a store of what was just looked up, and the check of what it got, are of the same bytecode. */
static bool goes_with_last(const struct matching *matching, size_t index, size_t last)
{
    const struct ir_step *step = &matching->tracing->trace->steps.items[matching->first + index];
    bool is_access = step->role == IR_ROLE_LOAD || step->role == IR_ROLE_STORE;
    if (step->role == IR_ROLE_BARRIER || is_metamethod(step->key))
        return true;
    if (step->role == IR_ROLE_EQUAL)
        return step->callee == NO_FUNCTION && !step->checks_builtin;
    return is_access && step->operand >= matching->first + last && step->operand < matching->first + index;
}

/* Keeps the nodes within reach that fit a step best. Returns how well they do. */
static enum fit choose(const struct matching *matching, const struct ir_step *step, const uint8_t *reach,
                       uint8_t *row)
{
    const struct paths *paths = &matching->paths;
    uint8_t best = FIT_NONE;
    for (size_t i = 0; i < paths->nodes.count; i++) {
        row[i] =
            reach[i] ? (uint8_t)fit_of(matching->tracing->trace, step, &paths->nodes.items[i]) : FIT_NONE;
        best = row[i] > best ? row[i] : best;
    }
    for (size_t i = 0; i < paths->nodes.count; i++)
        row[i] = best && row[i] == best;
    return (enum fit)best;
}

/* Returns how many telling steps found no node of their own. */
static size_t match_onward(struct matching *matching)
{
    struct paths *paths = &matching->paths;
    const struct node *nodes = paths->nodes.items;
    size_t count = paths->nodes.count, misses = 0, last = SIZE_MAX;
    uint8_t *alive = row_of(matching, matching->count), *reach = alive + count, *ends = reach + count;
    for (size_t i = 0; i < count; i++)
        ends[i] = nodes[i].is_end;
    paths_reach(paths, ends, BACKWARD, alive);
    for (size_t i = 0; i < count; i++)
        reach[i] = alive[i] |= ends[i];
    for (size_t index = 0; index < matching->count; index++) {
        const struct ir_step *step = &matching->tracing->trace->steps.items[matching->first + index];
        uint8_t *row = row_of(matching, index);
        bool follows = last != SIZE_MAX ? goes_with_last(matching, index, last)
                                        : step->role == IR_ROLE_EQUAL && !is_telling(step);
        matching->kinds[index] = follows ? STEP_GOES_WITH_LAST : STEP_GOES_WITH_NEXT;
        if (follows || is_metamethod(step->key) || (!is_telling(step) && !can_make(0, step)))
            continue;
        enum fit fit = choose(matching, step, reach, row);
        misses += is_telling(step) && fit != FIT_EXACT;
        if (!fit)
            continue;
        matching->kinds[last = index] = STEP_IS_MATCHED;
        paths_reach(paths, row, ONWARD, reach);
        for (size_t i = 0; i < count; i++)
            reach[i] = alive[i] && (reach[i] || (row[i] && !is_spent(step, &nodes[i])));
    }
    return misses;
}

static struct origin origin_of(const struct matching *matching, const uint8_t *row)
{
    const struct trace *trace = matching->tracing->trace;
    struct origin origin = {.at.call = NO_CALL};
    for (size_t i = 0; i < matching->paths.nodes.count; i++) {
        if (row[i])
            origin_widen(trace, &origin, origin_at(trace, matching->paths.nodes.items[i].at));
    }
    return origin;
}

static void match_backward(struct matching *matching, struct origin start)
{
    struct paths *paths = &matching->paths;
    struct ir_step *steps = matching->tracing->trace->steps.items + matching->first;
    uint8_t *reach = row_of(matching, matching->count);
    const uint8_t *next = NULL;
    struct origin origin = {.at.call = NO_CALL};
    for (size_t index = matching->count; index-- > 0;) {
        uint8_t *row = row_of(matching, index);
        if (matching->kinds[index] == STEP_IS_MATCHED) {
            for (size_t i = 0; next && i < paths->nodes.count; i++)
                row[i] &= reach[i] || (next[i] && !is_spent(&steps[index], &paths->nodes.items[i]));
            paths_reach(paths, next = row, BACKWARD, reach);
            origin = origin_of(matching, row);
        }
        steps[index].origin = origin;
    }
    for (size_t index = 0; index < matching->count; index++) {
        if (matching->kinds[index] == STEP_IS_MATCHED)
            start = steps[index].origin;
        else if (matching->kinds[index] == STEP_GOES_WITH_LAST || !steps[index].origin.functions)
            steps[index].origin = start;
    }
}

/* With no path to go by, any function may have a share. */
static void share_all(struct trace *trace, size_t stretch)
{
    struct origin origin = origin_at(trace, trace->stretches.items[stretch].start);
    for (size_t i = 0; i < trace->calls.count; i++)
        origin_widen(trace, &origin, origin_at(trace, (struct position){(uint16_t)i, VM_NO_PC}));
    origin.at.pc = VM_NO_PC;
    for (size_t i = trace->stretches.items[stretch].first_step; i < stretch_end(trace, stretch); i++)
        trace->steps.items[i].origin = origin;
}

void origins_resolve(const struct tracing *tracing, size_t stretch)
{
    struct trace *trace = tracing->trace;
    struct ir_stretch *it = &trace->stretches.items[stretch];
    struct matching matching = {tracing, .first = it->first_step,
                                .count = stretch_end(trace, stretch) - it->first_step};
    size_t fewest = SIZE_MAX;
    bool is_guess = false;
    it->is_resolved = true;
    matching.kinds = calloc(matching.count + 1, sizeof *matching.kinds);
    /* The narrowest paths that bear the steps out are the likeliest. */
    for (int attempt = 0; matching.kinds && fewest && attempt < 2 * LEEWAYS; attempt++) {
        if (!paths_lay_out(&matching.paths, tracing, stretch, (enum leeway)(attempt % LEEWAYS),
                           attempt >= LEEWAYS))
            continue;
        size_t cells = (matching.count + 3) * matching.paths.nodes.count;
        uint8_t *block = matching.cells = cells <= MAX_CELLS ? calloc(1, cells) : NULL;
        size_t misses = matching.cells ? match_onward(&matching) : SIZE_MAX;
        if (matching.cells && misses < fewest) {
            fewest = misses;
            is_guess = attempt >= LEEWAYS;
            match_backward(&matching, origin_at(trace, matching.paths.nodes.items[0].at));
        }
        free(block);
    }
    if (fewest == SIZE_MAX)
        share_all(trace, stretch);
    /* Where any call may be of any function, a fit may be chance. */
    for (size_t i = 0; is_guess && i < matching.count; i++)
        origin_widen(trace, &trace->steps.items[matching.first + i].origin, origin_at(trace, it->start));
    free(matching.kinds);
    paths_free(&matching.paths);
}
