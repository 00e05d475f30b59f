#include "runtime/lua_common/modules.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"

#define MAX_NODES (1 << 15)          /* a larger table is data, not a module */
#define MAX_SURVEYED_NODES (1 << 18) /* in all */
#define MAX_KEPT_NAMES (1 << 16)
#define SAVED_NS (100 * NS_PER_MS) /* of the spacing: a VM that starts loads its modules in a burst */
#define SURVEY_SPACING 20
#define REGISTRY_WITHIN 1024

enum type { TYPE_OTHER, TYPE_STRING = PUC_STRING, TYPE_TABLE = PUC_TABLE, TYPE_FUNCTION = PUC_FUNCTION };

struct tagged {
    enum type type;
    uint64_t address;
};

/* A copy of a table's hash part. */
struct nodes {
    uint64_t address;
    size_t count;
    uint8_t *bytes;
};

struct survey {
    struct modules *modules;
    struct vm_memory *memory;
    const struct table_layout *layout;
    size_t nodes_left;
};

static struct tagged value_of(const struct vm_memory *memory, const uint8_t *bytes, uint8_t tag)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    if (memory->walk.info.layout.version != VM_LUAJIT)
        return (struct tagged){tag & PUC_TYPE_BITS, word};
    uint64_t high_bits = memory->walk.info.layout.high_bits,
             type = ~word >> (high_bits ? 32 : JIT_POINTER_BITS);
    return (struct tagged){type == JIT_STRING     ? TYPE_STRING
                           : type == JIT_TABLE    ? TYPE_TABLE
                           : type == JIT_FUNCTION ? TYPE_FUNCTION
                                                  : TYPE_OTHER,
                           word & JIT_POINTER_MASK & ~high_bits};
}

static struct nodes read_nodes(struct survey *survey, struct tagged table)
{
    uint8_t bytes[VM_TABLE_FIELDS];
    uint32_t mask;
    struct nodes nodes = {0};
    if (table.type != TYPE_TABLE || !vm_memory_read(survey->memory, bytes, sizeof bytes, table.address))
        return nodes;
    nodes.address = vm_reference(&survey->memory->walk.info.layout, bytes, survey->layout->nodes);
    memcpy(&mask, bytes + survey->layout->size, sizeof mask);
    size_t count = survey->memory->walk.info.layout.version == VM_LUAJIT ? mask + 1ULL : 1ULL << (mask & 63);
    if (count > MAX_NODES || count > survey->nodes_left)
        return nodes;
    survey->nodes_left -= count;
    nodes.bytes = vm_memory_copy(survey->memory, nodes.address, count * survey->layout->node_size);
    nodes.count = nodes.bytes ? count : 0;
    return nodes;
}

/* The value of a node, unless its key is not a string. */
static struct tagged field_at(const struct survey *survey, const struct nodes *nodes, size_t index,
                              struct module_field *field)
{
    const uint8_t *node = nodes->bytes + index * survey->layout->node_size;
    struct tagged key = value_of(survey->memory, node + survey->layout->key, node[survey->layout->key_tag]);
    field->node = nodes->address + index * survey->layout->node_size;
    field->key = key.address;
    return key.type == TYPE_STRING ? value_of(survey->memory, node, node[PUC_VALUE_TAG])
                                   : (struct tagged){TYPE_OTHER, 0};
}

static bool has_text(struct vm_memory *memory, uint64_t string, const char *wanted)
{
    char text[MAX_VM_TEXT];
    return vm_memory_string(memory, string, text) && strcmp(text, wanted) == 0;
}

static struct tagged find_table(const struct survey *survey, const struct nodes *nodes, const char *name)
{
    struct module_field field;
    for (size_t i = 0; i < nodes->count; i++) {
        struct tagged value = field_at(survey, nodes, i, &field);
        if (value.type == TYPE_TABLE && has_text(survey->memory, field.key, name))
            return value;
    }
    return (struct tagged){TYPE_OTHER, 0};
}

static void add_functions(struct survey *survey, const struct nodes *nodes, uint64_t module)
{
    struct modules *modules = survey->modules;
    struct module_field field = {.module = module};
    for (size_t i = 0; i < nodes->count; i++) {
        struct tagged value = field_at(survey, nodes, i, &field);
        field.value = value.address;
        if (value.type == TYPE_FUNCTION && !table_get(&modules->by_value, value.address) &&
            vector_push(&modules->fields, field))
            table_put(&modules->by_value, value.address, modules->fields.count);
    }
}

static void add_module(struct survey *survey, struct tagged table, uint64_t name)
{
    struct nodes nodes = read_nodes(survey, table);
    add_functions(survey, &nodes, name);
    free(nodes.bytes);
}

static bool is_standard(const char *name)
{
    static const char *const names[] = {"coroutine", "debug",  "io",    "math", "os",
                                        "package",   "string", "table", "utf8"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

struct module {
    struct tagged table;
    uint64_t name; /* 0 for the globals */
    uint64_t order;
};

static int compare_modules(const void *one, const void *other)
{
    uint64_t a = ((const struct module *)one)->order, b = ((const struct module *)other)->order;
    return a < b ? -1 : a > b;
}

/*
 * A function keeps the first name that is found, which is to be the same in every run. Modules often hold the
 * standard ones too, so those come first; then the globals, and then the shortest names.
 */
static void add_modules(struct survey *survey, const struct nodes *loaded)
{
    VECTOR(struct module) all = {0};
    for (size_t i = 0; i < loaded->count; i++) {
        struct module_field field;
        struct tagged table = field_at(survey, loaded, i, &field);
        char name[MAX_VM_TEXT];
        if (table.type != TYPE_TABLE || !vm_memory_string(survey->memory, field.key, name))
            continue;
        bool is_global = strcmp(name, "_G") == 0;
        uint64_t rank = is_standard(name) ? 0 : is_global ? 1 : 2 + strlen(name);
        if (!vector_push(&all, (struct module){table, is_global ? 0 : field.key,
                                               rank << 32 | (uint32_t)hash_bytes(0, name, strlen(name))}))
            break;
    }
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, compare_modules);
    for (size_t i = 0; i < all.count; i++)
        add_module(survey, all.items[i].table, all.items[i].name);
    free(all.items);
}

/* The registry's nodes and those of its loaded modules. Forks of LuaJIT each keep it elsewhere. */
static struct nodes find_loaded(struct survey *survey, struct nodes *registry)
{
    uint8_t global[REGISTRY_WITHIN + PUC_VALUE_SIZE];
    size_t first = survey->layout->registry, last = first ? first : REGISTRY_WITHIN;
    struct nodes loaded = {0};
    if (!vm_memory_read(survey->memory, global, last + PUC_VALUE_SIZE, survey->modules->global))
        return loaded;
    for (size_t at = first; at <= last && !loaded.bytes; at += 8) {
        free(registry->bytes);
        *registry = read_nodes(survey, value_of(survey->memory, global + at, global[at + PUC_VALUE_TAG]));
        loaded = read_nodes(survey, find_table(survey, registry, "_LOADED"));
    }
    return loaded;
}

/* False if the registry does not have this layout. */
static bool add_loaded(struct survey *survey)
{
    struct modules *modules = survey->modules;
    struct nodes registry = {0}, loaded = find_loaded(survey, &registry);
    if (!loaded.bytes) {
        free(registry.bytes);
        return false;
    }
    modules->fields.count = 0;
    table_clear(&modules->by_value);
    add_modules(survey, &loaded);
    add_functions(survey, &loaded, 0);
    add_functions(survey, &registry, 0);
    free(registry.bytes);
    free(loaded.bytes);
    return true;
}

static void forget_names(struct modules *modules)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&modules->names, &cursor));)
        free(table_pointer(slot->value));
    table_clear(&modules->names);
}

void modules_survey(struct modules *modules, struct vm_memory *memory)
{
    if (!modules->is_outdated || clock_ns(CLOCK_MONOTONIC) < modules->next_survey)
        return;
    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct survey survey = {modules, memory, NULL, MAX_SURVEYED_NODES};
    for (unsigned variant = 0;
         (survey.layout = memory->dialect->table_layout(&memory->walk.info.layout, variant)); variant++) {
        if (add_loaded(&survey))
            break;
    }
    if (modules->names.count > MAX_KEPT_NAMES)
        forget_names(modules);
    modules->is_outdated = false;
    uint64_t now = clock_ns(CLOCK_MONOTONIC), due = modules->next_survey;
    due = due + SAVED_NS < now ? now - SAVED_NS : due;
    modules->next_survey = due + SURVEY_SPACING * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start);
}

/* The survey may be old, so the field must still have both that key and that function. */
static char *read_name(struct vm_memory *memory, const struct module_field *field,
                       const struct vm_entry *entry)
{
    const struct table_layout *layout = memory->dialect->table_layout(&memory->walk.info.layout, 0);
    char module[MAX_VM_TEXT] = "", key[MAX_VM_TEXT], *name;
    uint8_t node[UINT8_MAX];
    if ((field->module && !vm_memory_string(memory, field->module, module)) ||
        !vm_memory_string(memory, field->key, key) ||
        !vm_memory_read(memory, node, layout->node_size, field->node))
        return NULL;
    struct tagged value = value_of(memory, node, node[PUC_VALUE_TAG]);
    if (value.type != TYPE_FUNCTION || value.address != entry->value ||
        value_of(memory, node + layout->key, 0).address != field->key ||
        !vm_memory_has_function(memory, entry))
        return NULL;
    return asprintf(&name, "%s%s%s", module, field->module ? "." : "", key) < 0 ? NULL : name;
}

const char *modules_name(struct modules *modules, struct vm_memory *memory, const struct vm_entry *entry)
{
    uint64_t key = hash_bytes(hash_mix(entry->value, entry->body), &entry->identity, sizeof entry->identity);
    char *name = table_pointer(table_get(&modules->names, key));
    uint64_t number = name ? 0 : table_get(&modules->by_value, entry->value);
    if (number && (name = read_name(memory, &modules->fields.items[number - 1], entry)) &&
        !table_put(&modules->names, key, (uintptr_t)name)) {
        free(name);
        return NULL;
    }
    return name;
}

void modules_free(struct modules *modules)
{
    forget_names(modules);
    table_clear(&modules->by_value);
    free(modules->fields.items);
    free(modules);
}
