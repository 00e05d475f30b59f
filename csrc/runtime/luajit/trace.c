#include "runtime/luajit/trace.h"

#include <stdlib.h>

#define MAX_CODE_SIZE (256 << 10)
#define MAX_MAP_SIZE (1 << 20)

struct ir {
    uint16_t left, right;
    uint8_t type, opcode, reg, spill;
};

struct snapshot {
    uint32_t map;
    uint16_t first_step;
    uint8_t
        rest[6]; /* since March 2021 the code's offset; then counts, of which the third is of its entries */
};

/* Copies of a trace's parts. The IR is indexed by reference, constants below JIT_IR_FIRST. */
struct copy {
    struct tracing tracing;
    const struct vm_layout *layout;
    const uint8_t *roles;
    struct ir *ir;
    uint32_t first, end;
    struct snapshot *snapshots;
    uint32_t *map;
    uint32_t snapshot_count, map_size;
};

static struct ir ir_at(const struct copy *copy, uint32_t reference)
{
    bool is_there = reference >= copy->first && reference < copy->end;
    return is_there ? copy->ir[reference - copy->first] : (struct ir){.opcode = UINT8_MAX};
}

static char role_at(const struct copy *copy, uint32_t reference)
{
    return (char)copy->roles[ir_at(copy, reference).opcode];
}

static uint64_t bits_at(const struct copy *copy, uint32_t reference)
{
    bool wide = is_wide_constant(copy->layout, role_at(copy, reference));
    struct ir ir = ir_at(copy, reference + wide);
    return wide ? vm_word((const uint8_t *)&ir, 0) : vm_int((const uint8_t *)&ir, 0);
}

/* 0 unless it is a constant object of that type. */
static uint64_t object_at(const struct copy *copy, uint32_t reference, uint8_t type)
{
    bool is_one =
        role_at(copy, reference) == IR_ROLE_OBJECT && (ir_at(copy, reference).type & JIT_IR_TYPE) == type;
    return is_one ? bits_at(copy, reference) : 0;
}

static double number_at(const struct copy *copy, uint32_t reference)
{
    uint64_t bits = bits_at(copy, reference);
    double number = 0;
    if (role_at(copy, reference) == IR_ROLE_NUMBER)
        memcpy(&number, &bits, sizeof number);
    return role_at(copy, reference) == IR_ROLE_INTEGER ? (int32_t)bits : number;
}

/* The compiler keeps each function that it has inlined among the constants, even if it never checks for it.
 */
static void add_functions(const struct copy *copy)
{
    for (uint32_t at = copy->first; at < JIT_IR_FIRST;
         at += 1U + is_wide_constant(copy->layout, role_at(copy, at))) {
        struct vm_entry builtin = {0};
        if (object_at(copy, at, JIT_IR_FUNCTION))
            inlined_add_closure(&copy->tracing, bits_at(copy, at), &builtin);
        else if (object_at(copy, at, JIT_IR_PROTOTYPE))
            inlined_add_prototype(&copy->tracing, bits_at(copy, at));
        if (builtin.value)
            inlined_bind(&copy->tracing, NULL, NO_FUNCTION, builtin);
    }
}

static const char *key_of(const struct copy *copy, uint32_t reference)
{
    const struct trace *trace = copy->tracing.trace;
    return reference - JIT_IR_FIRST < trace->steps.count ? trace->steps.items[reference - JIT_IR_FIRST].key
                                                         : NULL;
}

/* The field or the local that a value was loaded from; NULL if it is not known. */
static const char *name_of(const struct copy *copy, uint32_t reference)
{
    const struct trace *trace = copy->tracing.trace;
    if (role_at(copy, reference) != IR_ROLE_VARIABLE || !trace->functions.count)
        return key_of(copy, reference);
    /* In a side trace, and after a return, the slots may be another function's. */
    for (size_t i = 0; i < trace->steps.count; i++) {
        if (trace->steps.items[i].role == IR_ROLE_RETURN)
            return NULL;
    }
    if (trace->start.call == NO_CALL || trace->calls.items[trace->start.call].function)
        return NULL;
    const struct prototype *prototype = inlined_prototype(&copy->tracing, 0);
    uint32_t slot = ir_at(copy, reference).left - copy->layout->jit.frame_size / 8U;
    return prototype ? prototype_local(prototype, slot, trace->start.pc) : NULL;
}

/* A call is checked against its closure, or where there are many of those against their bytecode. */
static void note_check(const struct copy *copy, struct ir ir, struct ir_step *step)
{
    struct trace *trace = copy->tracing.trace;
    struct vm_entry builtin = {0};
    uint32_t value = ir.left;
    /* The running function is checked too, before its upvalues are taken for granted. */
    if (role_at(copy, value) == IR_ROLE_VARIABLE && !ir_at(copy, value).left) {
        step->role = IR_ROLE_NONE;
        return;
    }
    if (object_at(copy, ir.right, JIT_IR_FUNCTION)) {
        step->callee = inlined_add_closure(&copy->tracing, bits_at(copy, ir.right), &builtin);
    } else if (role_at(copy, ir.right) == IR_ROLE_POINTER && role_at(copy, value) == IR_ROLE_FIELD) {
        for (size_t i = 0; i < trace->functions.count; i++)
            step->callee =
                trace->functions.items[i].code == bits_at(copy, ir.right) ? (uint8_t)i : step->callee;
        value = ir_at(copy, value).left;
    }
    step->checks_builtin = builtin.value;
    const char *name = name_of(copy, value);
    if (name && (step->callee != NO_FUNCTION || builtin.value))
        inlined_bind(&copy->tracing, name, step->callee, builtin);
    if (step->callee != NO_FUNCTION && !key_of(copy, value))
        trace->functions.items[step->callee].is_computed = true;
}

static void note_return(const struct copy *copy, struct ir ir, struct ir_step *step)
{
    struct trace *trace = copy->tracing.trace;
    step->target = inlined_position(&copy->tracing, step->target, bits_at(copy, ir.right));
    if (step->target.call != NO_CALL)
        trace->functions.items[trace->calls.items[step->target.call].function].is_returned_to = true;
}

static char *read_key(const struct copy *copy, char role, struct ir ir)
{
    char text[MAX_VM_TEXT];
    if (role == IR_ROLE_LOAD || role == IR_ROLE_STORE)
        return key_of(copy, ir.left) ? strdup(key_of(copy, ir.left)) : NULL;
    if (role != IR_ROLE_FIXED_KEY && role != IR_ROLE_KEY && role != IR_ROLE_NEW_KEY)
        return NULL;
    uint64_t string =
        object_at(copy, role == IR_ROLE_FIXED_KEY ? ir_at(copy, ir.right).left : ir.right, JIT_IR_STRING);
    return string && vm_memory_string(copy->tracing.memory, string, text) ? strdup(text) : NULL;
}

static bool has_code(char role, struct ir ir)
{
    if (ir.reg == JIT_IR_SINK || ir.reg == JIT_IR_SUNK)
        return false;
    /* What only computes a value has none if that got no place, or became another instruction's operand. */
    return ir.type & JIT_IR_GUARD || !(ir.reg & JIT_IR_NO_REGISTER) || ir.spill ||
           strchr(
               ((const char[]){IR_ROLE_STORE, IR_ROLE_NEW_KEY, IR_ROLE_KEY, IR_ROLE_BARRIER, IR_ROLE_C_STORE,
                               IR_ROLE_C_CALL, IR_ROLE_TEXT, IR_ROLE_CALL, IR_ROLE_COLLECT, '\0'}),
               role);
}

/* Such arithmetic stands for no operator: it finds a field or an element of C data. */
static bool is_of_address(char role, struct ir ir)
{
    uint8_t type = ir.type & JIT_IR_TYPE;
    return (role == IR_ROLE_ADD || role == IR_ROLE_SUBTRACT || role == IR_ROLE_MULTIPLY ||
            role == IR_ROLE_BITS) &&
           type != JIT_IR_NUMBER && type != JIT_IR_INTEGER;
}

/* The collector is called on only where something is allocated. */
static void drop_idle_collections(struct trace *trace)
{
    for (size_t i = 0; i < trace->steps.count; i++) {
        const struct ir_step *step = &trace->steps.items[i];
        if (step->has_code && (step->role == IR_ROLE_TEXT || step->role == IR_ROLE_TABLE ||
                               step->role == IR_ROLE_C_OBJECT || step->role == IR_ROLE_CALL))
            return;
    }
    for (size_t i = 1; i < trace->steps.count; i++) /* the first checks a side trace's stack too */
        trace->steps.items[i].has_code &= trace->steps.items[i].role != IR_ROLE_COLLECT;
}

static bool add_steps(const struct copy *copy)
{
    struct trace *trace = copy->tracing.trace;
    if (!vector_reserve(&trace->steps, copy->end - JIT_IR_FIRST))
        return false;
    for (uint32_t at = JIT_IR_FIRST; at < copy->end; at++) {
        struct ir ir = ir_at(copy, at);
        char role = role_at(copy, at);
        role = (char)(role && !is_of_address(role, ir) ? role : IR_ROLE_NONE);
        struct ir_step step = {.role = role,
                               .has_code = has_code(role, ir),
                               .is_guard = ir.type & JIT_IR_GUARD,
                               .is_float = (ir.type & JIT_IR_TYPE) == JIT_IR_NUMBER,
                               .doubles = ir.left == ir.right,
                               .callee = NO_FUNCTION,
                               .operand = ir.left < JIT_IR_FIRST ? UINT16_MAX : ir.left - JIT_IR_FIRST,
                               .key = read_key(copy, role, ir),
                               .target.call = NO_CALL};
        if (role == IR_ROLE_EQUAL)
            note_check(copy, ir, &step);
        else if (role == IR_ROLE_RETURN)
            note_return(copy, ir, &step);
        else
            step.number = number_at(copy, ir.left < JIT_IR_FIRST ? ir.left : ir.right);
        step.other_operand = ir.right < JIT_IR_FIRST ? UINT16_MAX : ir.right - JIT_IR_FIRST;
        trace->steps.items[trace->steps.count++] = step;
    }
    return true;
}

/* The return addresses of a snapshot's inlined calls, outermost first, and then its own pc. */
struct addresses {
    uint64_t items[MAX_INLINED_DEPTH];
    size_t count;
};

static void add_address(struct addresses *list, uint64_t address)
{
    if (list->count < MAX_INLINED_DEPTH)
        list->items[list->count++] = address;
}

/* The links of frames are constants in its slots. */
static void list_from_slots(const struct copy *copy, const uint32_t *entries, size_t count,
                            struct addresses *list)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t link = bits_at(copy, entries[i] & UINT16_MAX);
        if (entries[i] & (JIT_SNAPSHOT_FRAME | JIT_SNAPSHOT_CONTINUATION) &&
            role_at(copy, entries[i] & UINT16_MAX) == IR_ROLE_NUMBER && !(link & JIT_LINK_BASIC_KIND))
            add_address(list, link);
    }
    add_address(list, vm_word((const uint8_t *)&entries[count], 0) >> 8);
}

/* With short references they follow its entries and its pc, innermost first. */
static void list_from_links(const uint32_t *links, size_t count, struct addresses *list)
{
    while (count-- > 0) {
        if (!(links[count] & JIT_LINK_BASIC_KIND))
            add_address(list, links[count]);
    }
}

static struct position start_of(const struct copy *copy, size_t index, size_t entry_count)
{
    size_t at = copy->snapshots[index].map;
    size_t end = index + 1 < copy->snapshot_count ? copy->snapshots[index + 1].map : copy->map_size;
    struct addresses list = {.count = 0};
    struct position position = {NO_CALL, 0};
    if (end > copy->map_size || at + entry_count + (copy->layout->high_bits ? 1 : 2) > end)
        return position;
    if (copy->layout->high_bits)
        list_from_links(copy->map + at + entry_count, end - at - entry_count, &list);
    else
        list_from_slots(copy, copy->map + at, entry_count, &list);
    for (size_t i = 0; i < list.count; i++) {
        struct position next = inlined_position(&copy->tracing, position, list.items[i]);
        /* A trace may end in a call of a function that is not Lua's. */
        if (next.call == NO_CALL)
            return i + 1 == list.count ? position : next;
        position = next;
        position.pc -= i + 1 < list.count && position.pc;
    }
    return position;
}

/* The first snapshot's is 0. Where there is none, that place has the number of its slots. */
static bool has_code_offsets(const struct copy *copy)
{
    return !copy->snapshots[0].rest[0];
}

static bool add_stretches(const struct copy *copy)
{
    struct trace *trace = copy->tracing.trace;
    bool has_offsets = has_code_offsets(copy);
    struct ir_stretch last = {0};
    for (size_t i = 0; i < copy->snapshot_count; i++) {
        const struct snapshot *snapshot = &copy->snapshots[i];
        struct ir_stretch stretch = {i ? (uint16_t)(snapshot->first_step - JIT_IR_FIRST) : 0,
                                     has_offsets ? vm_int(snapshot->rest, 0) & UINT16_MAX : 0,
                                     start_of(copy, i, snapshot->rest[has_offsets ? 4 : 2]), false};
        stretch.code *= UW_CALL_PUSH ? 1 : 4;
        /* The assembler passes by those that lie beyond its last instruction. */
        if (stretch.code > trace->size || stretch.code < last.code)
            stretch.code = trace->size;
        if (stretch.first_step < last.first_step || stretch.first_step > trace->steps.count ||
            !vector_push(&trace->stretches, stretch))
            return false;
        last = stretch;
    }
    return true;
}

static bool fill(struct copy *copy, const uint8_t *header, const struct vm_entry *running)
{
    const struct trace_layout *at = luajit_trace_layout(copy->layout);
    struct vm_memory *memory = copy->tracing.memory;
    struct trace *trace = copy->tracing.trace;
    trace->number = vm_int(header, at->number) & UINT16_MAX;
    trace->code = vm_word(header, at->code);
    trace->size = vm_int(header, at->code_size);
    trace->loop = vm_int(header, at->loop);
    copy->first = vm_int(header, at->first_constant);
    copy->end = vm_int(header, at->ir_end);
    copy->snapshot_count = vm_int(header, at->snapshot_count) & UINT16_MAX;
    copy->map_size = vm_int(header, at->map_size);
    if (copy->first > JIT_IR_FIRST || copy->end <= JIT_IR_FIRST || copy->end > UINT16_MAX ||
        !copy->snapshot_count || copy->map_size > MAX_MAP_SIZE || trace->size > MAX_CODE_SIZE ||
        trace->loop > trace->size)
        return false;
    copy->ir = vm_memory_copy(memory, vm_word(header, at->ir) + sizeof *copy->ir * copy->first,
                              sizeof *copy->ir * (copy->end - copy->first));
    copy->snapshots = vm_memory_copy(memory, vm_word(header, at->snapshots),
                                     sizeof *copy->snapshots * copy->snapshot_count);
    copy->map = vm_memory_copy(memory, vm_word(header, at->map), sizeof *copy->map * copy->map_size);
    if (!copy->ir || !copy->snapshots || !copy->map)
        return false;
    struct vm_entry builtin;
    inlined_add_closure(&copy->tracing, running->value, &builtin);
    inlined_add_prototype(&copy->tracing, vm_reference(copy->layout, header, at->start_prototype));
    add_functions(copy);
    trace->start = inlined_position(&copy->tracing, (struct position){NO_CALL, 0},
                                    vm_reference(copy->layout, header, at->start_pc));
    if (!add_steps(copy) || !add_stretches(copy))
        return false;
    inlined_bind_upvalues(&copy->tracing);
    drop_idle_collections(trace);
    uint8_t *code = vm_memory_copy(memory, trace->code, trace->size);
    bool is_divided = code && landmarks_divide(trace, code);
    free(code);
    trace->bytes = sizeof *trace + 2 * trace->steps.count * sizeof(struct ir_step);
    return is_divided;
}

struct trace *trace_read(struct tracing tracing, const uint8_t *header, const struct vm_entry *running)
{
    struct trace *trace = tracing.trace = calloc(1, sizeof *trace);
    struct copy copy = {tracing, &tracing.memory->walk.info.layout,
                        .roles = vm_code_of(tracing.vm)->ir_roles};
    if (trace && !fill(&copy, header, running)) {
        trace_free(trace);
        trace = NULL;
    }
    free(copy.ir);
    free(copy.snapshots);
    free(copy.map);
    return trace;
}

void trace_free(struct trace *trace)
{
    if (!trace)
        return;
    for (size_t i = 0; i < trace->bindings.count; i++)
        free(trace->bindings.items[i].name);
    for (size_t i = 0; i < trace->steps.count; i++)
        free(trace->steps.items[i].key);
    free(trace->functions.items);
    free(trace->bindings.items);
    free(trace->calls.items);
    table_clear(&trace->call_numbers);
    free(trace->steps.items);
    free(trace->stretches.items);
    free(trace->pieces.items);
    free(trace);
}
