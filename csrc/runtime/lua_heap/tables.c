/* What a table holds, and under which names. */
#include <ctype.h>

#include "runtime/lua_heap/census.h"

#define LARGEST_RECORD 64 /* in nodes; a larger table's keys are data, unless it is a module */
#define LARGEST_MODULE 2048
#define LONGEST_FIELD 40
#define LONGEST_ROOT_FIELD 100
#define MOST_ROOT_DIGITS 5
#define MAX_KEPT_NAMES (1 << 18)
#define NO_NAME UINT32_MAX

enum { WEAK_KEYS = 1, WEAK_VALUES = 2, MODE_IS_KNOWN = 4 };

struct node {
    struct lua_value key, value;
};

static struct node node_at(const struct census *census, const struct table_parts *parts, uint64_t index)
{
    uint64_t address = parts->nodes + index * census->tables->node_size;
    struct node node = {.value = peek_value(census, address)};
    if (!node.value.is_nil)
        node.key = peek_tagged(census, address + census->tables->key, address + census->tables->key_tag);
    return node;
}

static bool goes_on(const struct census *census)
{
    return !census->pages->has_failed && graph_goes_on(census->graph);
}

struct lua_value tables_field(struct census *census, uint64_t table, const char *name)
{
    struct table_parts parts;
    census->dialect->read_table(census, table, &parts);
    for (uint64_t i = 0; i < parts.node_count && goes_on(census); i++) {
        struct node node = node_at(census, &parts, i);
        char text[MAX_VM_TEXT];
        if (node.key.type == OBJECT_STRING &&
            peek(census, node.key.address + census->layout.string.text, 1) == '_' &&
            vm_memory_string(census->memory, node.key.address, text) && strcmp(text, name) == 0)
            return node.value;
    }
    return (struct lua_value){.is_nil = true};
}

static unsigned weakness_of(struct census *census, uint64_t metatable)
{
    unsigned mode = metatable ? (unsigned)table_get(&census->modes, metatable) : MODE_IS_KNOWN;
    if (mode || type_at(census, metatable) != OBJECT_TABLE)
        return mode;
    struct lua_value field = tables_field(census, metatable, "__mode");
    char text[MAX_VM_TEXT] = "";
    if (field.type == OBJECT_STRING)
        vm_memory_string(census->memory, field.address, text);
    mode = MODE_IS_KNOWN | (strchr(text, 'k') ? WEAK_KEYS : 0) | (strchr(text, 'v') ? WEAK_VALUES : 0);
    if (census->modes.count == MAX_KEPT_NAMES)
        table_clear(&census->modes);
    table_put(&census->modes, metatable, mode);
    return mode;
}

static size_t count_digits(const char *text)
{
    size_t digits = 0;
    for (; *text; text++)
        digits += isdigit((unsigned char)*text) != 0;
    return digits;
}

/* Such as a programmer writes, and not an id that the program has made up. */
static bool is_field(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length && !text[length] && length <= LONGEST_FIELD && !isdigit((unsigned char)*text) &&
           count_digits(text) <= 2;
}

static uint32_t name_of_key(struct census *census, struct lua_value key, bool is_root)
{
    uint32_t name =
        is_root || key.type != OBJECT_STRING ? 0 : (uint32_t)table_get(&census->key_names, key.address);
    char text[MAX_VM_TEXT];
    if (!name && key.type == OBJECT_STRING && vm_memory_string(census->memory, key.address, text)) {
        if (is_root && *text && strlen(text) <= LONGEST_ROOT_FIELD && count_digits(text) <= MOST_ROOT_DIGITS)
            return census_name(census, text);
        bool has_room = census->key_names.count < MAX_KEPT_NAMES;
        name = has_room && is_field(text) ? census_name(census, text) : NO_NAME;
        if (has_room)
            table_put(&census->key_names, key.address, name);
    }
    return name && name != NO_NAME ? name : census->steps[VIA_VALUES];
}

static bool has_fields(const struct census *census, const struct table_parts *parts)
{
    uint64_t functions = 0, others = 0;
    if (parts->node_count <= LARGEST_RECORD || parts->node_count > LARGEST_MODULE)
        return parts->node_count <= LARGEST_RECORD;
    for (uint64_t i = 0; i < parts->node_count; i++) {
        struct lua_value value = node_at(census, parts, i).value;
        functions += value.type == OBJECT_FUNCTION;
        others += value.type && value.type != OBJECT_FUNCTION;
    }
    return 3 * functions >= others;
}

/* A weak table keeps its strings. */
static bool is_held(struct lua_value object, bool is_weak)
{
    return !is_weak || object.type == OBJECT_STRING;
}

static void reach_nodes(struct census *census, struct reached table, const struct table_parts *parts,
                        unsigned mode)
{
    bool is_root = (table.address == census->registry || table.address == census->globals ||
                    table.address == census->loaded) &&
                   parts->node_count <= 8ULL * LARGEST_MODULE;
    bool is_named = census->walk->paths && (is_root || has_fields(census, parts));
    bool are_ephemeral = mode & WEAK_KEYS && is_after_51(census->layout.version);
    for (uint64_t i = 0; i < parts->node_count && goes_on(census); i++) {
        struct node node = node_at(census, parts, i);
        bool is_kept = !node.value.type || is_held(node.value, mode & WEAK_VALUES);
        /* The key of a weak value goes with that value, but only after a collection that has kept the key. */
        if (is_held(node.key, mode & WEAK_KEYS))
            census_reach(census, node.key, table.path, census->steps[VIA_KEYS]);
        if (!is_kept || !is_wanted(census, node.value))
            continue;
        uint32_t name = is_named ? name_of_key(census, node.key, is_root) : census->steps[VIA_VALUES];
        if (are_ephemeral && node.key.type > OBJECT_STRING && graph_is_new(census->graph, node.key.address))
            graph_reach_with(
                census->graph, node.key.address,
                (struct reached){node.value.address, census_step(census, table.path, name), node.value.type});
        else
            census_reach(census, node.value, table.path, name);
    }
}

uint64_t tables_visit(struct census *census, struct reached table)
{
    struct table_parts parts;
    uint64_t bytes = census->dialect->read_table(census, table.address, &parts);
    if (!census->is_reaching || bytes > census->counted)
        return bytes;
    uint64_t metatable = peek_reference(census, table.address + census->at->table.metatable);
    unsigned mode = weakness_of(census, metatable);
    census_reach(census, (struct lua_value){metatable, OBJECT_TABLE, false}, table.path,
                 census->steps[VIA_METATABLE]);
    struct slots array = parts.array;
    for (uint64_t i = 0; i < array.count && goes_on(census); i++) {
        struct lua_value value = peek_tagged(census, array.values + i * (uint64_t)array.stride,
                                             array.tags + i * (uint64_t)array.tag_stride);
        if (is_held(value, mode & WEAK_VALUES))
            census_reach(census, value, table.path, census->steps[VIA_VALUES]);
    }
    reach_nodes(census, table, &parts, mode);
    return bytes;
}
