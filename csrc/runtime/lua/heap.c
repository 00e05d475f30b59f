/* The objects of PUC-Rio Lua. */
#include "runtime/lua/heap.h"

#include "runtime/lua/layouts.h"

#define MOST_CALLS (1 << 18)
#define MOST_NODE_BITS 30
#define FIRST_WITH_FREE_POINTER 3 /* Lua 5.5 keeps one before so large a hash part */

static uint64_t read_table(struct census *census, uint64_t table, struct table_parts *parts)
{
    const __typeof__(census->at->table) *at = &census->at->table;
    uint64_t array = peek(census, table + at->array, 8), length = peek(census, table + at->length, 4);
    uint64_t bits = peek(census, table + census->tables->size, 1);
    if (has_flag(census, table, at->is_longer) && length & (length - 1))
        length = 1ULL << (64 - __builtin_clzll(length));
    *parts = (struct table_parts){{array, array + PUC_VALUE_TAG, length, PUC_VALUE_SIZE, PUC_VALUE_SIZE},
                                  peek(census, table + census->tables->nodes, 8),
                                  bits <= MOST_NODE_BITS ? 1ULL << bits : 1ULL << MOST_NODE_BITS};
    uint64_t node_bytes = parts->node_count * census->tables->node_size;
    if (census->layout.version == VM_LUA55) { /* values go down from the pointer, and tags up past a hint */
        parts->array = (struct slots){array - 8, array + 4, length, -8, 1};
        return at->size + (length ? 9 * length + 4 : 0) +
               (has_flag(census, table, at->has_no_nodes)
                    ? 0
                    : node_bytes + (bits >= FIRST_WITH_FREE_POINTER ? 8 : 0));
    }
    /* All tables with no hash part share one node. */
    uint64_t last_free = peek(census, table + at->last_free, 8);
    bool has_nodes = last_free && (bits || last_free != parts->nodes);
    return at->size + length * PUC_VALUE_SIZE + (has_nodes ? node_bytes : 0);
}

static uint64_t read_string(const struct census *census, uint64_t string)
{
    const struct vm_layout *layout = &census->layout;
    uint64_t short_length =
        layout->string.short_length ? peek(census, string + layout->string.short_length, 1) : 0;
    if (layout->string.short_length && peek(census, string + layout->tag, 1) == PUC_STRING)
        return layout->string.text + short_length + 1;
    uint64_t bytes = peek(census, string + layout->string.length, 8) + 1;
    if (!layout->string.is_long_apart)
        return layout->string.text + bytes;
    int8_t kind = (int8_t)short_length; /* its text is its own, is fixed, or is lent by the host */
    return kind == -1   ? census->at->string.apart + bytes
           : kind == -2 ? census->at->string.apart
                        : census->at->string.lent;
}

static uint64_t read_userdata(struct census *census, struct reached userdata)
{
    const __typeof__(census->at->userdata) *at = &census->at->userdata;
    uint64_t values = userdata.address + at->values;
    uint64_t count = at->value_count ? peek(census, userdata.address + at->value_count, 2) : 0;
    if (at->value_tag)
        census_reach(census, peek_tagged(census, values, userdata.address + at->value_tag), userdata.path,
                     census->steps[VIA_USER_VALUES]);
    for (uint64_t i = 0; i < count && graph_goes_on(census->graph); i++)
        census_reach(census, peek_value(census, values + i * PUC_VALUE_SIZE), userdata.path,
                     census->steps[VIA_USER_VALUES]);
    return (count ? at->values + count * PUC_VALUE_SIZE : at->size) +
           peek(census, userdata.address + at->length, 8);
}

/* Each item begins with a reference of that type; or with OBJECT_TYPES, is a value. */
static uint64_t read_array(struct census *census, struct reached prototype, struct vm_array array,
                           enum object_type type)
{
    uint64_t items = peek(census, prototype.address + array.items, 8);
    uint64_t count = array.stride ? peek(census, prototype.address + array.count, 4) : 0;
    for (uint64_t i = 0; type && census->is_reaching && i < count &&
                         count <= census->counted / array.stride && graph_goes_on(census->graph);
         i++) {
        if (type == OBJECT_TYPES)
            census_reach(census, peek_value(census, items + i * array.stride), prototype.path, 0);
        else
            census_reach_at(census, items + i * array.stride, type, prototype.path, 0);
    }
    return count * array.stride;
}

static uint64_t read_prototype(struct census *census, struct reached prototype)
{
    const __typeof__(census->layout.prototype) *at = &census->layout.prototype;
    census_reach_at(census, prototype.address + at->source, OBJECT_STRING, prototype.path, 0);
    return at->size + read_array(census, prototype, at->code, OBJECT_NONE) +
           read_array(census, prototype, at->lines, OBJECT_NONE) +
           read_array(census, prototype, at->line_marks, OBJECT_NONE) +
           read_array(census, prototype, at->constants, OBJECT_TYPES) +
           read_array(census, prototype, at->locals, OBJECT_STRING) +
           read_array(census, prototype, at->upvalues, OBJECT_STRING) +
           read_array(census, prototype, census->at->children, OBJECT_PROTOTYPE);
}

static uint64_t read_other(struct census *census, struct reached object)
{
    return object.type == OBJECT_STRING     ? read_string(census, object.address)
           : object.type == OBJECT_USERDATA ? read_userdata(census, object)
                                            : read_prototype(census, object);
}

static uint64_t read_thread(struct census *census, uint64_t state)
{
    const struct heap_layout *at = census->at;
    const struct vm_layout *layout = &census->layout;
    uint64_t calls = at->state.call_count ? peek(census, state + at->state.call_count, 4) : 0;
    uint64_t stack =
        peek(census, state + at->state.stack_end, 8) - peek(census, state + layout->state.stack, 8);
    for (uint64_t call = state + layout->state.first_call;
         at->call.next && census->walk->paths && calls < MOST_CALLS && graph_goes_on(census->graph) &&
         (call = peek(census, call + at->call.next, 8));)
        calls++;
    return stack > census->counted
               ? stack
               : at->state.size + stack + at->state.spare_slots * (uint64_t)PUC_VALUE_SIZE +
                     calls * layout->call.size;
}

static uint16_t flags_of(const struct vm_layout *layout, uint64_t bits)
{
    return (uint16_t)((bits & layout->call.is_tail ? VM_TAIL : 0) |
                      (bits & layout->call.is_hooked ? VM_HOOKED : 0) |
                      (bits & layout->call.is_finalizing ? VM_FINALIZING : 0));
}

static struct stack_parts list_calls(struct census *census, uint64_t state)
{
    const struct heap_layout *at = census->at;
    const struct vm_layout *layout = &census->layout;
    struct stack_parts stack = {peek(census, state + layout->state.stack, 8),
                                peek(census, state + at->state.top, 8), false};
    uint64_t end =
        peek(census, state + at->state.stack_end, 8) + at->state.spare_slots * (uint64_t)PUC_VALUE_SIZE;
    uint64_t first = state + layout->state.first_call, call = peek(census, state + layout->state.call, 8);
    bool has_yielded = peek(census, state + layout->state.status, 1) == VM_YIELDED;
    first = layout->call.previous ? first : peek(census, first, 8);
    census->calls.count = 0;
    for (; call != first && census->calls.count < MOST_CALLS && graph_goes_on(census->graph);
         call = layout->call.previous ? peek(census, call + layout->call.previous, 8)
                                      : call - layout->call.size) {
        bool is_top = !census->calls.count;
        uint64_t slot = is_top && has_yielded && at->call.yielder
                            ? stack.bottom + peek(census, call + at->call.yielder, 8)
                            : peek(census, call + layout->call.function, 8);
        uint64_t tag = slot >= stack.bottom && slot < end ? peek(census, slot + PUC_VALUE_TAG, 1) : 0;
        if ((tag & PUC_TYPE_BITS) != PUC_FUNCTION)
            break;
        struct activation found = {peek(census, slot, 8), slot + PUC_VALUE_SIZE, 0,
                                   flags_of(layout, peek(census, call + layout->call.flags, 4)),
                                   tag == PUC_LIGHT_C_FUNCTION};
        if (!found.is_bare &&
            !(peek(census, found.function + layout->closure.kind, 1) & layout->closure.is_c)) {
            found.base = layout->version <= VM_LUA53 ? peek(census, call + at->call.base, 8) : found.base;
            /* While a Lua function runs, neither its pc nor the top is kept up. */
            if (!is_top || has_yielded)
                found.pc =
                    peek(census,
                         is_top && layout->state.pc ? state + layout->state.pc : call + layout->call.pc, 8);
            if (is_top && peek(census, call + at->call.top, 8) > stack.top)
                stack.top = peek(census, call + at->call.top, 8);
        }
        if (!vector_push(&census->calls, found))
            break;
    }
    stack.is_sound = call == first && stack.top <= end;
    stack.top = stack.top <= end && end - stack.bottom <= census->counted ? stack.top : stack.bottom;
    return stack;
}

static void add_roots(struct census *census)
{
    for (uint64_t type = 0; type <= census->layout.state.tag; type++)
        census_reach_at(census, census->global + census->at->global.metatables + 8 * type, OBJECT_TABLE,
                        PATH_ROOT, census_name(census, "[metatables of types]"));
}

/* Releases of one version may differ in their tables, and in where the registry is. */
static bool has_sound_registry(struct census *census, struct table_parts *parts)
{
    uint64_t slot = census->global + census->tables->registry;
    census->registry = peek(census, slot, 8);
    if ((peek(census, slot + PUC_VALUE_TAG, 1) & PUC_TYPE_BITS) != PUC_TABLE)
        return false;
    read_table(census, census->registry, parts);
    uint64_t last_free =
        census->at->table.last_free ? peek(census, census->registry + census->at->table.last_free, 8) : 0;
    return parts->nodes &&
           (last_free ? last_free - parts->nodes <= parts->node_count * census->tables->node_size
                      : census->layout.version >= VM_LUA53);
}

static bool open_heap(struct census *census)
{
    const struct vm_layout *layout = &census->layout;
    struct table_parts registry;
    unsigned variant = 0;
    do {
        census->tables = puc_table_layout(layout, variant);
        census->at = puc_heap_layout(layout, variant++);
    } while (census->at && !has_sound_registry(census, &registry));
    const struct heap_layout *at = census->at;
    if (!at)
        return false;
    uint64_t global = census->lists = census->global,
             debt = at->global.debt ? peek(census, global + at->global.debt, 8) : 0;
    census->counted =
        peek(census, global + at->global.count, 8) + (layout->version == VM_LUA55 ? -debt : debt);
    census->strings = peek(census, global + at->global.strings, 8);
    census->string_count = peek(census, global + at->global.string_count, 4);
    census->own_bytes = 8 * census->string_count;
    uint64_t index = PUC_GLOBALS_INDEX - 1;
    census->globals = at->state.globals ? peek(census, census->main + at->state.globals, 8)
                      : registry.array.count > index
                          ? peek(census, registry.array.values + index * (uint64_t)registry.array.stride, 8)
                          : 0;
    memcpy(census->tags,
           (uint8_t[OBJECT_TYPES]){[OBJECT_STRING] = PUC_STRING,
                                   [OBJECT_TABLE] = PUC_TABLE,
                                   [OBJECT_FUNCTION] = PUC_FUNCTION,
                                   [OBJECT_USERDATA] = at->userdata.tag,
                                   [OBJECT_THREAD] = layout->state.tag,
                                   [OBJECT_PROTOTYPE] = layout->prototype.tag,
                                   [OBJECT_UPVALUE] = at->upvalue.tag},
           sizeof census->tags);
    return true;
}

static const struct heap_dialect dialect = {&puc_dialect, open_heap,  read_table, read_thread,
                                            read_other,   list_calls, add_roots};

const struct heap_reading puc_heaps = {object_type_names, &dialect,     reading_find,
                                       reading_instance,  reading_size, reading_walk};
