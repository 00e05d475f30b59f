/* The objects of LuaJIT. Builds lay out the global state in their own ways, so its fields are searched for.
 */
#include "runtime/luajit/heap.h"

#include "runtime/luajit/layouts.h"

#define MOST_CALLS (1 << 16)
#define MAX_TRACES (1 << 16)
#define MAX_ATTRIBUTES 16
#define SNAPSHOT_BYTES 12
#define IR_OPCODE 5
#define CONSTANT_OPCODES 9
#define COLLECTOR 16 /* after the allocator and its argument */

static uint64_t read_table(struct census *census, uint64_t table, struct table_parts *parts)
{
    const __typeof__(census->at->table) *at = &census->at->table;
    uint64_t array = peek_reference(census, table + at->array), length = peek(census, table + at->length, 4);
    uint64_t mask = peek(census, table + census->tables->size, 4),
             own = peek(census, table + at->own_slots, 1);
    *parts = (struct table_parts){{array, array, length, 8, 8},
                                  peek_reference(census, table + census->tables->nodes),
                                  mask ? mask + 1 : 0};
    /* The top bit says that the array has outgrown the table's own slots. */
    return at->size + 8 * (own & 0x7f) + ((int8_t)own <= 0 ? 8 * length : 0) +
           parts->node_count * census->tables->node_size;
}

/* Where the global state points to the C types. Its roots follow. */
static uint64_t place_of_types(const struct census *census)
{
    const __typeof__(census->layout.jit) *at = &census->layout.jit;
    return census->global + census->reference_size +
           (at->trace_base ? at->trace_base : at->running + census->reference_size);
}

static uint64_t types_of(const struct census *census)
{
    return peek_reference(census, place_of_types(census));
}

static uint64_t read_cdata(const struct census *census, uint64_t cdata)
{
    const __typeof__(census->at->cdata) *at = &census->at->cdata;
    if (peek(census, cdata + census->at->fixed.at, 1) & JIT_IS_VARIABLE)
        return peek(census, cdata - 6, 2) + peek(census, cdata - 4, 4);
    uint64_t types = peek(census, types_of(census), 8), type = peek(census, cdata + at->type, 2);
    for (int i = 0; i < MAX_ATTRIBUTES; i++) {
        uint64_t info = peek(census, types + type * at->type_size, 4), kind = info >> JIT_TYPE_SHIFT;
        if (kind != JIT_ATTRIBUTE_TYPE)
            return at->size +
                   (kind <= JIT_LAST_SIZED_TYPE ? peek(census, types + type * at->type_size + 4, 4) : 8);
        type = info & JIT_CHILD_TYPE;
    }
    return 0;
}

static uint64_t read_userdata(const struct census *census, uint64_t userdata)
{
    const __typeof__(census->at->userdata) *at = &census->at->userdata;
    uint64_t bytes = at->size + peek(census, userdata + at->length, 4), buffer = userdata + at->size;
    if (peek(census, userdata + at->kind, 1) != JIT_BUFFER ||
        peek_reference(census, buffer + JIT_BUFFER_FLAGS) & JIT_BUFFER_IS_LENT)
        return bytes;
    return bytes + peek(census, buffer + JIT_BUFFER_END, 8) - peek(census, buffer + JIT_BUFFER_START, 8);
}

static void reach_any(struct census *census, uint64_t address, uint32_t path, uint32_t name)
{
    if (address && census->is_reaching)
        census_reach(census, (struct lua_value){address, type_at(census, address), false}, path, name);
}

static uint64_t read_prototype(struct census *census, struct reached prototype)
{
    const __typeof__(census->layout.prototype) *at = &census->layout.prototype;
    uint64_t address = prototype.address, bytes = peek(census, address + at->locals.count, 4);
    uint64_t constants = peek_reference(census, address + at->constants.items);
    uint64_t count = peek(census, address + at->constants.count, 4);
    census_reach_at(census, address + at->source, OBJECT_STRING, prototype.path, 0);
    bool is_sound = count < bytes && bytes <= census->counted;
    for (uint64_t i = 1; is_sound && i <= count && census->is_reaching && graph_goes_on(census->graph); i++)
        reach_any(census, peek_reference(census, constants - i * census->reference_size), prototype.path, 0);
    return bytes;
}

/* For what only may be a reference. */
static bool is_object(const struct census *census, uint64_t address, uint64_t tag)
{
    bool had_failed = census->pages->has_failed;
    bool is_one = address && address % 8 == 0 && peek(census, address + census->layout.tag, 1) == tag;
    census->pages->has_failed = had_failed;
    return is_one;
}

/* A trace keeps the objects that are its constants. */
static uint64_t read_trace(struct census *census, struct reached trace)
{
    const struct trace_layout *at = luajit_trace_layout(&census->layout);
    uint64_t ir = peek(census, trace.address + at->ir, 8),
             first = peek(census, trace.address + at->first_constant, 4);
    census_reach_at(census, trace.address + at->start_prototype, OBJECT_PROTOTYPE, trace.path, 0);
    /* Builds number their opcodes differently. The last constant is nil, and its is two before an object's.
     */
    const char *roles = strchr(luajit_roles()->ir, IR_ROLE_OBJECT) - 2;
    uint64_t of_nil = peek(census, ir + 8ULL * (JIT_IR_FIRST - 1) + IR_OPCODE, 1);
    for (uint64_t i = first; i < JIT_IR_FIRST && census->is_reaching && graph_goes_on(census->graph); i++) {
        uint64_t opcode = peek(census, ir + 8 * i + IR_OPCODE, 1) - of_nil;
        char role = roles[opcode < CONSTANT_OPCODES ? opcode : 0];
        i += is_wide_constant(&census->layout, role);
        if (role == IR_ROLE_OBJECT)
            reach_any(census, peek_reference(census, ir + 8 * i), trace.path, 0);
    }
    return at->whole + 8 * (peek(census, trace.address + at->ir_end, 4) - first) +
           SNAPSHOT_BYTES * peek(census, trace.address + at->snapshot_count, 2) +
           4 * peek(census, trace.address + at->map_size, 4);
}

static uint64_t read_other(struct census *census, struct reached object)
{
    const struct vm_layout *layout = &census->layout;
    switch (object.type) {
    case OBJECT_STRING: {
        uint64_t length = peek(census, object.address + layout->string.length, 4);
        bool is_padded = census->lists == census->global + COLLECTOR;
        return layout->string.text + (is_padded ? (length + 4) & ~3ULL : length + 1);
    }
    case OBJECT_USERDATA:
        return read_userdata(census, object.address);
    case OBJECT_CDATA:
        return read_cdata(census, object.address);
    case OBJECT_TRACE:
        return read_trace(census, object);
    default:
        return read_prototype(census, object);
    }
}

static uint64_t read_thread(struct census *census, uint64_t state)
{
    return census->global - census->main + 8 * peek(census, state + census->at->state.slot_count, 4);
}

/* The words below a base are the pc of a continuation, the function and the link. */
static bool follow_links(struct census *census, uint64_t state, uint64_t base, uint64_t first)
{
    uint64_t pc = 0;
    size_t word = census->reference_size;
    census->calls.count = 0;
    for (uint64_t slots = base;
         base > first && census->calls.count < MOST_CALLS && graph_goes_on(census->graph);) {
        uint64_t link = peek_reference(census, base - word), size = link & ~(uint64_t)JIT_LINK_KIND;
        uint64_t function = peek_reference(census, base - 2 * word) & JIT_POINTER_MASK;
        /* A vararg function has two frames, with its slots after the upper. An error leaves one that holds
         * the state. */
        bool is_upper = (link & JIT_LINK_KIND) == JIT_LINK_VARARG;
        if (function != state &&
            (!is_object(census, function, JIT_FUNCTION) ||
             (!is_upper && !vector_push(&census->calls, (struct activation){function, slots, pc, 0, false}))))
            return false;
        if (!is_upper)
            pc =
                (link & JIT_LINK_KIND) == JIT_LINK_CONTINUATION ? peek_reference(census, base - 3 * word) : 0;
        if (!(link & JIT_LINK_BASIC_KIND)) { /* a Lua caller's link is its pc */
            size =
                census->layout.jit.frame_size + 8 * (peek(census, link - 4, 4) >> JIT_A_SHIFT & JIT_A_BITS);
            pc = link;
        }
        if (!size || size > base - first)
            return false;
        base -= size;
        slots = is_upper ? slots : base;
    }
    return base == first;
}

static struct stack_parts list_calls(struct census *census, uint64_t state)
{
    const struct vm_layout *layout = &census->layout;
    struct stack_parts stack = {peek_reference(census, state + layout->state.stack),
                                peek(census, state + census->at->state.top, 8), false};
    uint64_t end = stack.bottom + 8 * peek(census, state + census->at->state.slot_count, 4);
    uint64_t first = stack.bottom + layout->jit.frame_size,
             base = peek(census, state + layout->state.call, 8);
    bool had_failed = census->pages->has_failed;
    /* Lua code keeps its base in a register, and has no use for the top. What lies above that is harmless. */
    bool is_running = peek(census, state + layout->state.anchor, 8) &&
                      state == peek_reference(census, census->global + layout->jit.running);
    uint64_t compiled = is_running && layout->jit.traces
                            ? peek_reference(census, census->global + layout->jit.trace_base)
                            : 0;
    census->calls.count = 0;
    if (end - stack.bottom > census->counted || stack.top > end || base > end)
        return (struct stack_parts){0};
    base = compiled >= first && compiled < end ? compiled : base;
    while (!(stack.is_sound = follow_links(census, state, base, first)) && is_running && base > first &&
           !census->graph->has_given_up)
        base -= 8;
    census->pages->has_failed = had_failed;
    bool is_in_c =
        !compiled && (int32_t)peek(census, census->global + layout->jit.activity, 4) == layout->jit.in_c;
    stack.top = is_running && !is_in_c ? end : stack.top;
    return stack;
}

static void add_roots(struct census *census)
{
    const struct vm_layout *layout = &census->layout;
    uint64_t roots = place_of_types(census) + census->reference_size;
    for (uint64_t i = 0; i < JIT_ROOT_WORDS - 1; i++) {
        uint64_t address = peek_reference(census, roots + i * census->reference_size);
        if (is_object(census, address, JIT_TABLE) || is_object(census, address, JIT_STRING) ||
            is_object(census, address, census->at->userdata.tag))
            reach_any(census, address, PATH_ROOT, census_name(census, "[the VM's own]"));
    }
    uint64_t traces = census->global + layout->jit.traces;
    uint64_t count = layout->jit.traces ? peek(census, traces + JIT_TRACE_COUNT, 4) : 0;
    for (uint64_t i = 1; i < count && i < MAX_TRACES && census->walk->paths; i++) {
        uint64_t trace = peek_reference(census, peek(census, traces, 8) + i * census->reference_size);
        bool is_recorded =
            trace - traces + (1 << 16) < 2 << 16; /* that one is part of the compiler's state */
        if (!is_recorded && is_object(census, trace, JIT_TRACE))
            reach_any(census, trace, PATH_ROOT, census_name(census, "[compiled code]"));
    }
}

static bool is_collector(const struct census *census, uint64_t address)
{
    uint64_t white = peek(census, address + census->at->global.white, 1), which = white & JIT_WHITES;
    return white - which == census->at->fixed.bit && which && which != JIT_WHITES &&
           peek(census, address + census->at->global.white + 1, 1) <= JIT_LAST_PHASE &&
           peek_reference(census, address) >= 1024;
}

static bool open_heap(struct census *census)
{
    const struct vm_layout *layout = &census->layout;
    const struct heap_layout *at = census->at = luajit_heap_layout(layout);
    uint64_t global = census->global, allocator = 0;
    census->tables = luajit_table_layout(layout, 0);
    while (allocator <= JIT_LAST_ALLOCATOR && !is_collector(census, global + allocator + COLLECTOR))
        allocator += 8;
    if (allocator > JIT_LAST_ALLOCATOR)
        return false;
    census->lists = global + allocator + COLLECTOR;
    census->counted = peek_reference(census, census->lists);
    /* Until 2020 the table of strings came first. */
    uint64_t strings = allocator ? global : global + layout->jit.activity - JIT_STRINGS_BEFORE;
    census->strings = peek(census, strings, 8);
    census->string_count = peek(census, strings + 8, 4) + 1;
    uint64_t types = types_of(census);
    census->own_bytes = census->string_count * census->reference_size +
                        (types ? at->cdata.type_size * peek(census, types + JIT_TYPE_ROOM, 4) : 0);
    census->globals = peek_reference(census, census->main + at->state.globals);
    /* Beside it lie temporary values: until 2020 after it, and since then before. */
    for (uint64_t slot = global + (layout->jit.activity & ~7U);
         slot < global + layout->jit.running && !(allocator && census->registry); slot += 8) {
        uint64_t word = peek(census, slot, 8), address = word & JIT_POINTER_MASK & ~layout->high_bits;
        if (~word >> (layout->high_bits ? 32 : JIT_POINTER_BITS) == JIT_TABLE &&
            is_object(census, address, JIT_TABLE))
            census->registry = address;
    }
    memcpy(census->tags,
           (uint8_t[OBJECT_TYPES]){[OBJECT_STRING] = JIT_STRING,
                                   [OBJECT_TABLE] = JIT_TABLE,
                                   [OBJECT_FUNCTION] = JIT_FUNCTION,
                                   [OBJECT_USERDATA] = at->userdata.tag,
                                   [OBJECT_THREAD] = layout->state.tag,
                                   [OBJECT_PROTOTYPE] = layout->prototype.tag,
                                   [OBJECT_UPVALUE] = at->upvalue.tag,
                                   [OBJECT_CDATA] = JIT_CDATA,
                                   [OBJECT_TRACE] = JIT_TRACE},
           sizeof census->tags);
    return true;
}

static const struct heap_dialect dialect = {&luajit_dialect, open_heap,  read_table, read_thread,
                                            read_other,      list_calls, add_roots};

const struct heap_reading luajit_heaps = {object_type_names, &dialect,     reading_find,
                                          reading_instance,  reading_size, reading_walk};
