#include <stdlib.h>

#include "runtime/luajit/trace.h"

#define MAX_INLINED_CALLS 8192
#define MAX_BINDINGS 1024
#define SEARCHED_BLOCKS 16

const struct prototype *inlined_prototype(const struct tracing *tracing, uint8_t function)
{
    bool is_new;
    return cache_prototype(tracing->vm->state, tracing->memory,
                           &tracing->trace->functions.items[function].entry, &is_new);
}

static uint8_t find_function(const struct trace *trace, uint64_t prototype)
{
    for (size_t i = 0; i < trace->functions.count; i++) {
        if (trace->functions.items[i].entry.body == prototype)
            return (uint8_t)i;
    }
    return NO_FUNCTION;
}

uint8_t inlined_add_prototype(const struct tracing *tracing, uint64_t prototype)
{
    struct trace *trace = tracing->trace;
    uint8_t function = find_function(trace, prototype);
    struct vm_entry entry;
    if (function != NO_FUNCTION || trace->functions.count == MAX_INLINED ||
        !vm_memory_identify(tracing->memory, prototype, &entry))
        return function;
    const struct vm_walk *walk = &tracing->memory->walk;
    if (!vector_push(&trace->functions,
                     (struct inlined){entry, walk->code, .size = (uint32_t)walk->code_size / 4}))
        return NO_FUNCTION;
    function = (uint8_t)(trace->functions.count - 1);
    inlined_prototype(tracing, function); /* now, while the process is there */
    return function;
}

uint8_t inlined_add_closure(const struct tracing *tracing, uint64_t closure, struct vm_entry *builtin)
{
    struct vm_entry entry;
    if (!vm_memory_closure(tracing->memory, closure, &entry))
        return NO_FUNCTION;
    if (entry.kind != VM_LUA) {
        *builtin = entry;
        return NO_FUNCTION;
    }
    uint8_t function = inlined_add_prototype(tracing, entry.body);
    if (function != NO_FUNCTION)
        tracing->trace->functions.items[function].entry.value = closure;
    return function;
}

static uint8_t work_of(const char *name)
{
    static const struct {
        const char *start;
        uint8_t work;
    } kinds[] = {{"bit.", WORK_BITS},
                 {"math.", WORK_MATH},
                 {"ffi.string", WORK_TEXT | WORK_OTHER},
                 {"ffi.", WORK_OTHER},
                 {"type", 0},
                 {"assert", 0},
                 {"pcall", 0},
                 {"xpcall", 0},
                 {"select", WORK_OTHER},
                 {"raw", WORK_OTHER},
                 {"next", WORK_OTHER},
                 {"pairs", WORK_OTHER},
                 {"ipairs", WORK_OTHER},
                 {"setmetatable", WORK_OTHER},
                 {"getmetatable", WORK_OTHER}};
    for (size_t i = 0; name && i < ARRAY_LENGTH(kinds); i++) {
        if (strncmp(name, kinds[i].start, strlen(kinds[i].start)) == 0)
            return WORK_CHECK | kinds[i].work;
    }
    return WORK_ANY & ~WORK_C_CALL;
}

void inlined_bind(const struct tracing *tracing, const char *name, uint8_t function, struct vm_entry builtin)
{
    struct trace *trace = tracing->trace;
    const char *own = function == NO_FUNCTION && tracing->modules
                          ? modules_name(tracing->modules, tracing->memory, &builtin)
                          : NULL;
    bool passes_on = own && (strcmp(own, "pcall") == 0 || strcmp(own, "xpcall") == 0);
    if (!name && !passes_on)
        return;
    name = name ? name : own;
    for (size_t i = 0; i < trace->bindings.count; i++) {
        if (trace->bindings.items[i].function == function && strcmp(trace->bindings.items[i].name, name) == 0)
            return;
    }
    char *copy = trace->bindings.count < MAX_BINDINGS ? strdup(name) : NULL;
    if (!copy ||
        !vector_push(&trace->bindings, (struct binding){copy, function, builtin, passes_on, work_of(own)}))
        free(copy);
    else if (function != NO_FUNCTION)
        trace->functions.items[function].has_name = true;
}

/* A function in an upvalue that is never assigned to is taken for granted, and so has no check in the IR. */
void inlined_bind_upvalues(const struct tracing *tracing)
{
    struct trace *trace = tracing->trace;
    for (size_t function = 0; function < trace->functions.count; function++) {
        const struct prototype *prototype = inlined_prototype(tracing, (uint8_t)function);
        uint64_t closure = trace->functions.items[function].entry.value;
        for (uint32_t i = 0; closure && prototype && i < prototype->upvalues.count; i++) {
            struct vm_entry entry;
            if (!prototype_upvalue(prototype, i) || !luajit_upvalue(tracing->memory, closure, i, &entry))
                continue;
            uint8_t callee = entry.kind == VM_LUA ? find_function(trace, entry.body) : NO_FUNCTION;
            if (callee != NO_FUNCTION || entry.kind != VM_LUA)
                inlined_bind(tracing, prototype_upvalue(prototype, i), callee, entry);
        }
    }
}

uint16_t inlined_add_call(struct trace *trace, uint16_t caller, uint32_t pc, uint8_t function)
{
    pc = caller == NO_CALL ? 0 : pc;
    uint64_t key = (uint64_t)pc << 32 | (uint32_t)caller << 8 | function,
             known = table_get(&trace->call_numbers, key);
    uint8_t depth = caller == NO_CALL ? 0 : trace->calls.items[caller].depth + 1;
    if (known)
        return (uint16_t)(known - 1);
    if (function == NO_FUNCTION || depth >= MAX_INLINED_DEPTH || trace->calls.count == MAX_INLINED_CALLS ||
        !vector_push(&trace->calls, (struct inlined_call){caller, function, depth, pc}))
        return NO_CALL;
    table_put(&trace->call_numbers, key, trace->calls.count);
    return (uint16_t)(trace->calls.count - 1);
}

/* Bytecode follows its prototype, so that is the nearest one below which reaches so far. */
static uint8_t search_below(const struct tracing *tracing, uint64_t address)
{
    const struct vm_layout *layout = &tracing->memory->walk.info.layout;
    uint8_t block[BLOCK_BYTES + UINT8_MAX];
    uint64_t end = address & ~7ULL;
    for (int i = 0; i < SEARCHED_BLOCKS; i++) {
        uint64_t start = (end - 1) & ~(BLOCK_BYTES - 1);
        size_t size = end - start + (i ? layout->prototype.size : 0);
        if (!vm_memory_read(tracing->memory, block, size, start))
            break;
        for (size_t at = size & ~7UL; at >= layout->prototype.size; at -= 8) {
            const uint8_t *fields = block + at - layout->prototype.size;
            uint64_t code = start + at, code_size = 4ULL * vm_int(fields, layout->prototype.code.count);
            const struct vm_array *array = &layout->prototype.constants;
            uint64_t constants = vm_reference(layout, fields, array->items) -
                                 (uint64_t)array->stride * vm_int(fields, array->count);
            if (fields[layout->tag] == layout->prototype.tag && address - code < code_size &&
                constants - code - code_size < 8)
                return inlined_add_prototype(tracing, code - layout->prototype.size);
        }
        end = start;
    }
    return NO_FUNCTION;
}

struct position inlined_position(const struct tracing *tracing, struct position from, uint64_t address)
{
    struct trace *trace = tracing->trace;
    uint8_t function = NO_FUNCTION;
    for (size_t i = 0; i < trace->functions.count; i++) {
        if (address - trace->functions.items[i].code < 4ULL * trace->functions.items[i].size)
            function = (uint8_t)i;
    }
    if (function == NO_FUNCTION && (function = search_below(tracing, address)) == NO_FUNCTION)
        return (struct position){NO_CALL, 0};
    return (struct position){inlined_add_call(trace, from.call, from.pc, function),
                             (uint32_t)(address - trace->functions.items[function].code) / 4};
}

const struct vm_entry *inlined_go_between(const struct trace *trace, const char *name)
{
    for (size_t i = 0; name && i < trace->bindings.count; i++) {
        if (trace->bindings.items[i].passes_on && strcmp(trace->bindings.items[i].name, name) == 0)
            return &trace->bindings.items[i].builtin;
    }
    return NULL;
}

struct call_name inlined_site_name(const struct tracing *tracing, struct position at)
{
    const struct prototype *prototype =
        inlined_prototype(tracing, tracing->trace->calls.items[at.call].function);
    return prototype ? cache_call_name(tracing->vm->state, prototype, at.pc) : (struct call_name){0};
}

struct origin origin_at(const struct trace *trace, struct position at)
{
    if (at.call == NO_CALL)
        return (struct origin){.at = at};
    return (struct origin){at, 1ULL << trace->calls.items[at.call].function, 0, false};
}

static struct position caller_of(const struct trace *trace, struct position at)
{
    return (struct position){trace->calls.items[at.call].caller, trace->calls.items[at.call].pc};
}

static int depth_of(const struct trace *trace, struct position at)
{
    return at.call == NO_CALL ? -1 : trace->calls.items[at.call].depth;
}

/* Calls that differ only in the lines that they were made from count as one. */
void origin_widen(const struct trace *trace, struct origin *origin, struct origin other)
{
    if (!origin->functions || !other.functions) {
        *origin = origin->functions ? *origin : other;
        return;
    }
    struct position one = origin->at, two = other.at;
    int first_depth = depth_of(trace, one), second_depth = depth_of(trace, two);
    while (depth_of(trace, one) > depth_of(trace, two))
        one = caller_of(trace, one);
    while (depth_of(trace, two) > depth_of(trace, one))
        two = caller_of(trace, two);
    for (origin->at = one; one.call != two.call; one = caller_of(trace, one), two = caller_of(trace, two)) {
        if (trace->calls.items[one.call].function != trace->calls.items[two.call].function)
            origin->at = caller_of(trace, one);
        else if (trace->calls.items[one.call].pc != trace->calls.items[two.call].pc)
            origin->vague |= 1U << trace->calls.items[one.call].depth;
    }
    origin->functions |= other.functions;
    origin->vague |= other.vague;
    origin->is_shared |=
        other.is_shared || depth_of(trace, origin->at) < first_depth || first_depth != second_depth;
    /* One function is one row, wherever it was called from. */
    uint64_t own = origin_at(trace, origin->at).functions;
    origin->is_shared &= origin->functions != own;
}
