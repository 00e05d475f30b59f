#include "object/code/exits.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "object/code/flow.h"
#include "object/dwarf/cfi.h"

#define MAX_FUNCTION_BYTES (4 << 20)
#define MAX_PASSES 16
#define GO_CHECK_INSTRUCTIONS 8
#define GO_SPILL_INSTRUCTIONS 80
#define OWN_MACHINE (UW_CALL_PUSH ? EM_X86_64 : EM_AARCH64)

enum { STARTS = 1, IS_TARGET = 2, FOLLOWS_CALL = 4 };

struct function {
    struct object *object;
    struct go_table *go;
    struct go_function in_go;     /* its `end` is 0 if it is not Go's */
    const struct stretch *frames; /* if its bounds were inferred */
    uint64_t start, size;
    uint8_t *code, *marks;
    bool has_hidden_ways; /* a table or an exception may lead to code that no jump does */
};

static bool decode(const struct function *function, uint64_t at, struct flow *flow)
{
    return at < function->size &&
           flow_decode(function->code + at, function->size - at, function->start + at, flow);
}

static bool is_direct_jump(const struct flow *flow)
{
    return (flow->kind == FLOW_JUMP || flow->kind == FLOW_BRANCH) && !flow->is_indirect;
}

static bool runs_on(const struct flow *flow)
{
    return flow->kind != FLOW_RETURN && flow->kind != FLOW_JUMP && flow->kind != FLOW_TRAP;
}

/* Data among the code shows as bytes that are no instruction, or as a jump into the middle of one. */
static bool mark(struct function *function)
{
    struct flow flow = {0};
    for (uint64_t at = 0; at < function->size; at += flow.size) {
        function->marks[at] |= STARTS | (flow.kind == FLOW_CALL ? FOLLOWS_CALL : 0);
        if (!decode(function, at, &flow))
            return false;
        function->has_hidden_ways |= flow.kind == FLOW_CALL || flow.is_indirect;
        if (is_direct_jump(&flow) && flow.target - function->start < function->size)
            function->marks[flow.target - function->start] |= IS_TARGET;
    }
    for (uint64_t at = 1; at < function->size; at++) {
        bool skips_lock = UW_CALL_PUSH && function->marks[at - 1] & STARTS && function->code[at - 1] == 0xf0;
        if (function->marks[at] == IS_TARGET && !skips_lock)
            return false;
    }
    return true;
}

/* Where bounds are only inferred, a jump counts only if the way to it from `entry` has been followed. */
static void keep_sure_targets(struct function *function, uint64_t entry)
{
    for (uint64_t at = 0; at < function->size; at++)
        function->marks[at] &= ~IS_TARGET;
    function->marks[entry - function->start] |= IS_TARGET;
    bool goes_back = true;
    for (int pass = 0; goes_back && pass < MAX_PASSES; pass++) {
        struct flow flow;
        bool is_reached = goes_back = false;
        for (uint64_t at = 0; decode(function, at, &flow); at += flow.size) {
            uint64_t target = flow.target - function->start;
            is_reached |= function->marks[at] & IS_TARGET;
            if (is_reached && is_direct_jump(&flow) && target < function->size) {
                goes_back |= target < at && !(function->marks[target] & IS_TARGET);
                function->marks[target] |= IS_TARGET;
            }
            is_reached &= runs_on(&flow);
        }
    }
}

static bool function_open(struct function *function, struct object *object, struct inferred *inferred,
                          uint64_t address, uint64_t start, uint64_t end)
{
    struct fde fde;
    *function = (struct function){.object = object, .go = go_table_open(object)};
    if (fde_find(object, address, &fde)) {
        start = fde.start;
        end = fde.end;
        fde_free(&fde);
    }
    if (function->go && go_table_find(function->go, address, &function->in_go)) {
        start = function->in_go.start;
        end = function->in_go.end;
    } else {
        function->in_go.end = 0;
    }
    if (start == end) {
        function->frames = inferred_around(inferred, object, fde.start, fde.end, address);
        if (!function->frames || !inferred_bounds(function->frames, address, &start, &end))
            return false;
    }
    function->start = start;
    function->size = end - start;
    return object->machine == OWN_MACHINE && address - start < function->size &&
           function->size <= MAX_FUNCTION_BYTES && (function->code = malloc(function->size)) &&
           (function->marks = calloc(function->size, 1)) &&
           object_read(object, start, function->code, function->size) == function->size && mark(function);
}

static void function_close(struct function *function)
{
    go_table_close(function->go);
    free(function->code);
    free(function->marks);
}

enum frame { FRAME_UNKNOWN, FRAME_NONE, FRAME_MADE };

/* What the compiler says of the stack at an instruction, or else what the code shows. */
static enum frame frame_at(const struct function *function, uint64_t address)
{
    if (function->frames) {
        const struct shape_row *row = inferred_row(function->frames, address);
        return !row->is_known                             ? FRAME_UNKNOWN
               : shape_equals(row->shape, SHAPE_AT_ENTRY) ? FRAME_NONE
                                                          : FRAME_MADE;
    }
    if (function->in_go.end) {
        for (struct go_range range = go_table_sp_ranges(function->go, &function->in_go);
             go_range_next(&range);) {
            if (address >= range.start && address < range.end)
                return range.value ? FRAME_MADE : FRAME_NONE;
        }
    }
    struct fde fde;
    struct cfi_reader reader;
    enum frame frame = FRAME_UNKNOWN;
    if (!fde_find(function->object, address, &fde))
        return frame;
    for (cfi_start(&reader, &fde); frame == FRAME_UNKNOWN && cfi_next(&reader);) {
        const struct cfi_row *row = &reader.row;
        bool is_as_called = !row->cfa_expression.at && cfi_register(row->cfa_register) == UW_SP &&
                            row->cfa_offset == UW_CALL_PUSH;
        if (address >= reader.start && address < reader.end)
            frame = is_as_called ? FRAME_NONE : FRAME_MADE;
    }
    fde_free(&fde);
    return frame;
}

static void note(struct exits *exits, address_list *list, uint64_t address)
{
    exits->is_open |= !vector_push(list, address);
}

/* Inference takes any stray byte that reads as a return for a function, so by itself it proves nothing. */
static bool is_real_return(const struct function *function, uint64_t address, bool is_reached)
{
    if (function->frames)
        return is_reached && frame_at(function, address) == FRAME_NONE;
    return is_reached || (function->has_hidden_ways && frame_at(function, address) == FRAME_NONE);
}

static void collect(const struct function *function, uint64_t entry, struct exits *exits)
{
    struct flow flow;
    bool is_reached = false, skips_return = false;
    for (uint64_t at = 0; decode(function, at, &flow); at += flow.size) {
        uint64_t address = function->start + at;
        is_reached |= (!at && !function->frames) || address == entry || function->marks[at] & IS_TARGET;
        exits->has_cases |= !is_reached && flow.kind != FLOW_NEXT && flow.kind != FLOW_TRAP;
        if (flow.kind == FLOW_RETURN) {
            if (is_real_return(function, address, is_reached) && !flow.defies_probes)
                note(exits, &exits->returns, address);
            else
                exits->is_open = skips_return = true;
        } else if (flow.kind == FLOW_JUMP && flow.is_indirect) {
            if (flow.target)
                note(exits, &exits->slots, flow.target);
            else
                exits->is_open = true;
        } else if (is_direct_jump(&flow) &&
                   (flow.target - function->start >= function->size || flow.target == exits->body)) {
            if (is_reached || !function->frames)
                note(exits, &exits->jumps, flow.target);
            else
                exits->is_open = skips_return = true;
        }
        is_reached &= runs_on(&flow);
    }
    /* Hand-written code may run on into the next function. A compiler's ends so after a call that never
     * returns. */
    exits->is_open |= is_reached && flow.kind != FLOW_CALL;
    exits->has_cases &= !skips_return;
}

/* Go's way to more stack saves the arguments, makes one call, and starts the function again. */
static bool grows_stack(const struct function *function, uint64_t at)
{
    struct flow flow;
    int calls = 0;
    for (int i = 0; i < GO_SPILL_INSTRUCTIONS && decode(function, at, &flow); i++, at += flow.size) {
        if (flow.kind != FLOW_NEXT && flow.kind != FLOW_CALL)
            return flow.kind == FLOW_JUMP && flow.target == function->start && calls == 1;
        calls += flow.kind == FLOW_CALL;
    }
    return false;
}

static uint64_t go_body(const struct function *function)
{
    struct flow flow;
    uint64_t body = 0;
    for (uint64_t i = 0, at = 0; i < GO_CHECK_INSTRUCTIONS && decode(function, at, &flow); i++) {
        at += flow.size;
        if (flow.kind == FLOW_BRANCH && grows_stack(function, flow.target - function->start))
            body = at;
        else if (flow.kind != FLOW_NEXT)
            break;
    }
    return function->start + body;
}

/* What defies probes leaves the stack and the arguments alone, so the next instruction will do. */
static uint64_t past_the_unprobeable(const struct function *function, uint64_t address)
{
    struct flow flow;
    while (decode(function, address - function->start, &flow) && flow.defies_probes) {
        if (flow.kind != FLOW_NEXT)
            return 0;
        address += flow.size;
    }
    return address - function->start < function->size ? address : 0;
}

void exits_find(struct exits *exits, struct object *object, struct inferred *inferred, uint64_t address,
                uint64_t start, uint64_t end)
{
    struct function function;
    *exits = (struct exits){.body = address, .is_open = true};
    if (function_open(&function, object, inferred, address, start, end)) {
        *exits = (struct exits){
            .body = function.in_go.end && address == function.start ? go_body(&function) : address,
            .start = function.start,
            .end = function.start + function.size,
            .is_known = true,
            .is_boundary = function.marks[address - function.start] & STARTS,
            .has_frame = frame_at(&function, address) == FRAME_MADE,
        };
        exits->body = past_the_unprobeable(&function, exits->body);
        if (function.frames)
            keep_sure_targets(&function, address);
        collect(&function, address, exits);
    }
    /* Go's assembly, and the C that its linker lists, keep no goroutine in a register. */
    struct go_range range = {0};
    if (function.in_go.end && !(function.in_go.flags & GO_ASSEMBLY))
        range = go_table_sp_ranges(function.go, &function.in_go);
    exits->is_go = range.table && go_range_next(&range);
    function_close(&function);
}

void exits_free(struct exits *exits)
{
    free(exits->returns.items);
    free(exits->jumps.items);
    free(exits->slots.items);
    *exits = (struct exits){0};
}

bool exits_follows_call(struct object *object, struct inferred *inferred, uint64_t address)
{
    struct function function;
    bool follows = function_open(&function, object, inferred, address - 1, 0, 0) &&
                   address - function.start < function.size &&
                   (!function.frames || frame_at(&function, address) != FRAME_UNKNOWN) &&
                   function.marks[address - function.start] & FOLLOWS_CALL &&
                   past_the_unprobeable(&function, address) == address;
    function_close(&function);
    return follows;
}

void exits_find_callers(struct object *object, uint64_t function, size_t limit, address_list *callers)
{
    enum { CHUNK = 16 << 10, LONGEST_CALL = 5 };
    uint8_t code[CHUNK + LONGEST_CALL];
    struct inferred inferred = {0};
    for (size_t i = 0; i < object->segments.count; i++) {
        const struct segment *segment = &object->segments.items[i];
        for (uint64_t base = 0; segment->executable && base < segment->size; base += CHUNK) {
            uint64_t address = segment->address + base;
            size_t size = object_read(object, address, code, sizeof code);
            if (!size)
                break;
            for (size_t at = 0; at < size && at < CHUNK && callers->count < limit;
                 at += UW_CALL_PUSH ? 1 : 4) {
                struct flow flow;
                if ((!UW_CALL_PUSH || code[at] == 0xe8) &&
                    flow_decode(code + at, size - at, address + at, &flow) && flow.kind == FLOW_CALL &&
                    flow.target == function &&
                    exits_follows_call(object, &inferred, address + at + flow.size))
                    (void)vector_push(callers, address + at + flow.size);
            }
        }
    }
    inferred_free(&inferred);
}
