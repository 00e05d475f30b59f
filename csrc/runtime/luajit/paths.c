#include "runtime/luajit/paths.h"

#include <stdlib.h>

#define MAX_NODES 4096
#define MAX_REPEATS 2 /* of one function among its own callers, unless a snapshot shows more */
#define NO_NODE UINT32_MAX

struct laying {
    struct paths *paths;
    const struct tracing *tracing;
    struct trace *trace;
    size_t stretch;
    struct position end;
    enum leeway leeway;
    bool is_open;
};

static const struct prototype *prototype_of(const struct laying *laying, uint16_t call)
{
    return inlined_prototype(laying->tracing, laying->trace->calls.items[call].function);
}

static char role_of(const struct prototype *prototype, uint32_t pc)
{
    uint32_t opcode = pc < prototype->size ? prototype->code[pc] & JIT_OPCODE_BITS : MAX_ROLES;
    if (!pc || pc >= prototype->size)
        return CODE_IDLE;
    return (char)(opcode < MAX_ROLES && luajit_roles()->bytecode[opcode] ? luajit_roles()->bytecode[opcode]
                                                                         : CODE_OTHER);
}

static uint32_t target_of(const struct prototype *prototype, uint32_t pc)
{
    return pc + 1 + (prototype->code[pc] >> 16) - JIT_JUMP_BIAS;
}

/* A loop's body follows the instruction that jumps to its end. */
static uint32_t body_of(const struct prototype *prototype, uint32_t pc)
{
    bool is_numeric = role_of(prototype, pc) == CODE_REPEATS;
    for (uint32_t at = 1; at < pc; at++) {
        if (role_of(prototype, at) == (is_numeric ? CODE_ENTERS_LOOP : CODE_JUMPS) &&
            target_of(prototype, at) == (is_numeric ? pc + 1 : pc - 1) &&
            (is_numeric || (prototype->code[at] >> JIT_A_SHIFT & JIT_A_BITS) ==
                               (prototype->code[pc] >> JIT_A_SHIFT & JIT_A_BITS)))
            return at + 1;
    }
    return pc + 1;
}

/* The two places where a branch goes on. False if it is none. */
static bool branches(const struct prototype *prototype, uint32_t pc, uint32_t ways[2])
{
    char role = role_of(prototype, pc);
    bool is_test = (role == CODE_COMPARES || role == CODE_TESTS) && pc + 1 < prototype->size;
    ways[0] = ways[1] = pc + 1 + is_test;
    if (is_test || role == CODE_ENTERS_LOOP)
        ways[1] = target_of(prototype, pc + is_test);
    else if (role == CODE_REPEATS || role == CODE_ITERATES)
        ways[1] = body_of(prototype, pc);
    return is_test || ways[0] != ways[1];
}

static bool branches_to(const struct prototype *prototype, uint32_t pc, uint32_t target)
{
    uint32_t ways[2];
    return branches(prototype, pc, ways) && (ways[0] == target || ways[1] == target);
}

static struct node describe(const struct prototype *prototype, struct position at)
{
    uint32_t code = prototype->code[at.pc], small = code >> 16 & UINT8_MAX, opcode = code & JIT_OPCODE_BITS;
    struct node node = {at, role_of(prototype, at.pc), .is_entry = !at.pc};
    node.is_store = opcode < MAX_OPCODES && prototype->bytecode->effects[opcode] == KEEPS;
    if (node.role == CODE_HAS_GLOBAL || node.role == CODE_HAS_FIELD)
        node.key = prototype_constant(prototype, node.role == CODE_HAS_GLOBAL ? code >> 16 : small);
    if (opcode < MAX_ROLES && luajit_roles()->has_number[opcode] == 'y' && small < prototype->numbers.count)
        node.number = prototype->numbers.items[small];
    return node;
}

static uint32_t node_at(struct laying *laying, struct position at)
{
    struct paths *paths = laying->paths;
    uint64_t key = (uint64_t)at.call << 32 | at.pc, known = table_get(&paths->numbers, key);
    const struct prototype *prototype = known || at.call == NO_CALL ? NULL : prototype_of(laying, at.call);
    if (!prototype || at.pc >= prototype->size)
        return (uint32_t)known - 1;
    struct node node = describe(prototype, at);
    /* The snapshot of a branch has the way that was not taken. */
    node.is_end = at.call == laying->end.call &&
                  (at.pc == laying->end.pc || branches_to(prototype, at.pc, laying->end.pc));
    /* A tail call of a builtin leaves no Lua frame for the snapshot to have. */
    node.is_end |= laying->end.call == NO_CALL && node.role == CODE_TAIL_CALLS;
    if (paths->nodes.count == MAX_NODES || !vector_reserve(&paths->pending, paths->nodes.count + 1) ||
        !vector_push(&paths->nodes, node) || !table_put(&paths->numbers, key, paths->nodes.count)) {
        return NO_NODE;
    }
    return (uint32_t)paths->nodes.count - 1;
}

static uint32_t lead(struct laying *laying, uint32_t from, struct position to)
{
    struct paths *paths = laying->paths;
    uint32_t node = node_at(laying, to);
    if (node == NO_NODE)
        return node;
    uint32_t *out = &paths->nodes.items[from].edges[ONWARD], *in = &paths->nodes.items[node].edges[BACKWARD];
    if (vector_push(&paths->edges, (struct edge){{node, from}, {*out, *in}}))
        *out = *in = (uint32_t)paths->edges.count;
    return node;
}

/* To what follows an instruction, once any function that it has called is done. */
static void lead_past(struct laying *laying, uint32_t from, struct position at)
{
    const struct prototype *prototype = prototype_of(laying, at.call);
    uint32_t ways[2];
    if (!prototype)
        return;
    if (branches(prototype, at.pc, ways))
        lead(laying, from, (struct position){at.call, ways[1]});
    lead(laying, from, (struct position){at.call, ways[0]});
}

static void lead_back(struct laying *laying, uint32_t from, uint16_t call)
{
    const struct trace *trace = laying->trace;
    struct inlined_call it = trace->calls.items[call];
    if (it.caller != NO_CALL) {
        lead_past(laying, from, (struct position){it.caller, it.pc});
        return;
    }
    for (size_t i = trace->stretches.items[laying->stretch].first_step;
         i < stretch_end(trace, laying->stretch); i++) {
        uint32_t node = lead(laying, from, trace->steps.items[i].target);
        if (node != NO_NODE)
            laying->paths->nodes.items[node].is_landing = true;
    }
}

static bool is_repeated(const struct trace *trace, uint16_t call, uint8_t function)
{
    int count = 0;
    for (; call != NO_CALL; call = trace->calls.items[call].caller)
        count += trace->calls.items[call].function == function;
    return count > MAX_REPEATS;
}

/* The functions that a name leads to, a bit for each. `work` gets that of any builtins. */
static uint64_t find_bound(const struct trace *trace, const char *name, uint8_t *work)
{
    uint64_t functions = 0;
    for (size_t i = 0; name && i < trace->bindings.count; i++) {
        const struct binding *binding = &trace->bindings.items[i];
        if (strcmp(binding->name, name) != 0)
            continue;
        *work |= binding->function == NO_FUNCTION ? binding->work : 0;
        functions |= binding->function == NO_FUNCTION ? 0 : 1ULL << binding->function;
    }
    return functions;
}

/* The first function is the one whose frame the trace runs in. */
static uint64_t find_callees(const struct laying *laying, struct position at, bool is_call, uint8_t *work)
{
    const struct trace *trace = laying->trace;
    struct call_name site = inlined_site_name(laying->tracing, at);
    const char *name = site.text;
    uint64_t functions = find_bound(trace, name, work);
    bool passes_on = inlined_go_between(trace, name);
    if (!is_call || (!laying->is_open && !passes_on && (functions || *work)))
        return functions;
    for (size_t i = 0; i < trace->functions.count; i++) {
        const struct inlined *function = &trace->functions.items[i];
        /* A field that held one would have given it a binding. */
        bool may_be_held = function->is_computed && (site.source != FROM_FIELD || !function->has_name);
        bool is_unexplained = i && !function->has_name && !function->is_returned_to;
        if (laying->is_open || (passes_on && i) || may_be_held || is_unexplained)
            functions |= 1ULL << i;
    }
    uint8_t ignored = 0;
    *work = WORK_ANY;
    return functions | find_bound(trace, "__call", &ignored);
}

/* Returns whether it may also go on without a call of a Lua function. */
static bool lead_into_calls(struct laying *laying, uint32_t from, struct node node)
{
    struct trace *trace = laying->trace;
    bool is_call = node.role == CODE_CALLS || node.role == CODE_TAIL_CALLS;
    uint8_t work = 0;
    uint64_t functions = find_callees(laying, node.at, is_call, &work);
    struct position site = node.at;
    if (node.role == CODE_TAIL_CALLS)
        site = (struct position){trace->calls.items[site.call].caller, trace->calls.items[site.call].pc};
    for (uint8_t i = 0; i < MAX_INLINED; i++) {
        if (functions >> i & 1 && !is_repeated(trace, site.call, i))
            lead(laying, from, (struct position){inlined_add_call(trace, site.call, site.pc, i), 0});
    }
    /* The next snapshot knows of the calls that have not ended by then. */
    for (uint16_t call = laying->end.call; call != NO_CALL; call = trace->calls.items[call].caller) {
        struct inlined_call it = trace->calls.items[call];
        bool is_here = it.caller == site.call && (it.pc == site.pc || site.call == NO_CALL);
        if (is_here &&
            (node.role != CODE_TAIL_CALLS || it.function != trace->calls.items[node.at.call].function))
            lead(laying, from, (struct position){call, 0});
    }
    laying->paths->nodes.items[from].work = is_call ? work : 0;
    return !is_call || work;
}

static bool may_pass(const struct laying *laying, struct node node)
{
    if (node.role == CODE_COMPARES || node.role == CODE_ENTERS_LOOP)
        return node.is_start || laying->leeway >= PATH_COMPARES;
    return (node.role != CODE_REPEATS && node.role != CODE_MARKS_LOOP) || node.is_start ||
           laying->leeway >= PATH_LOOPS;
}

static void expand(struct laying *laying, uint32_t from)
{
    struct node node = laying->paths->nodes.items[from];
    bool may_call = node.role != CODE_IDLE && node.role != CODE_RETURNS && node.role != CODE_JUMPS;
    if (may_call && !lead_into_calls(laying, from, node))
        return;
    if (node.role == CODE_RETURNS || node.role == CODE_TAIL_CALLS)
        lead_back(laying, from, node.at.call);
    else if (node.role == CODE_JUMPS)
        lead(laying, from,
             (struct position){node.at.call, target_of(prototype_of(laying, node.at.call), node.at.pc)});
    else if (node.role == CODE_ITERATES && laying->leeway < PATH_LOOPS && !node.is_start)
        lead(laying, from, (struct position){node.at.call, node.at.pc + 1});
    else if (may_pass(laying, node))
        lead_past(laying, from, node.at);
}

static bool starts_by_comparing(const struct trace *trace, size_t stretch)
{
    for (size_t i = trace->stretches.items[stretch].first_step; stretch && i < stretch_end(trace, stretch);
         i++) {
        const struct ir_step *step = &trace->steps.items[i];
        if (step->role != IR_ROLE_CONVERT)
            return step->role == IR_ROLE_ORDER ||
                   (step->role == IR_ROLE_EQUAL && step->callee == NO_FUNCTION && !step->checks_builtin);
    }
    return false;
}

static void add_start(struct laying *laying, struct position at)
{
    uint32_t node = node_at(laying, at);
    if (node != NO_NODE)
        laying->paths->nodes.items[node].is_start = true;
}

static void add_starts(struct laying *laying)
{
    struct position start = laying->trace->stretches.items[laying->stretch].start;
    const struct prototype *prototype = start.call == NO_CALL ? NULL : prototype_of(laying, start.call);
    if (prototype &&
        (laying->leeway > PATH_STRAIGHT || starts_by_comparing(laying->trace, laying->stretch))) {
        for (uint32_t pc = 1; pc < prototype->size; pc++) {
            if (branches_to(prototype, pc, start.pc))
                add_start(laying, (struct position){start.call, pc});
        }
    }
    if (!laying->paths->nodes.count || laying->leeway > PATH_STRAIGHT)
        add_start(laying, start);
}

bool paths_lay_out(struct paths *paths, const struct tracing *tracing, size_t stretch, enum leeway leeway,
                   bool is_open)
{
    struct trace *trace = tracing->trace;
    /* After the last snapshot a loop goes round, and any other trace only puts its values in place. */
    size_t next = stretch + 1 < trace->stretches.count ? stretch + 1 : trace->loop ? 0 : stretch;
    struct laying laying = {paths,  tracing, trace, stretch, trace->stretches.items[next].start,
                            leeway, is_open};
    bool has_end = false;
    paths->nodes.count = paths->edges.count = 0;
    table_clear(&paths->numbers);
    add_starts(&laying);
    /* The nearest come first, so those that there is no room for matter least. */
    for (uint32_t i = 0; i < paths->nodes.count; i++) {
        const struct node *node = &paths->nodes.items[i];
        has_end |= node->is_end;
        if (node->is_start || node->at.call != laying.end.call || node->at.pc != laying.end.pc)
            expand(&laying, i);
    }
    return has_end;
}

void paths_reach(struct paths *paths, const uint8_t *from, enum direction direction, uint8_t *reached)
{
    uint32_t *pending = paths->pending.items;
    size_t count = 0;
    memset(reached, 0, paths->nodes.count);
    for (uint32_t i = 0; i < paths->nodes.count; i++) {
        if (from[i])
            pending[count++] = i;
    }
    while (count) {
        uint32_t edge = paths->nodes.items[pending[--count]].edges[direction];
        for (; edge; edge = paths->edges.items[edge - 1].next[direction]) {
            uint32_t node = paths->edges.items[edge - 1].node[direction];
            if (!reached[node] && !from[node])
                pending[count++] = node;
            reached[node] = 1;
        }
    }
}

void paths_free(struct paths *paths)
{
    free(paths->nodes.items);
    free(paths->edges.items);
    free(paths->pending.items);
    table_clear(&paths->numbers);
}
