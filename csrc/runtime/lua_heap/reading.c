/* Finds a Lua's heaps, and walks one from its roots. Each is known by its main coroutine. */
#include <stdlib.h>

#include "runtime/lua_heap/census.h"

#define LARGEST_HEAP (1ULL << 42)

const char *const object_type_names[OBJECT_TYPES] = {
    [OBJECT_NONE] = "other",          [OBJECT_STRING] = "string",     [OBJECT_TABLE] = "table",
    [OBJECT_FUNCTION] = "function",   [OBJECT_USERDATA] = "userdata", [OBJECT_THREAD] = "thread",
    [OBJECT_PROTOTYPE] = "prototype", [OBJECT_UPVALUE] = "upvalue",   [OBJECT_CDATA] = "cdata",
    [OBJECT_TRACE] = "trace",
};

static bool open_census(struct census *census, const struct heap_kind *kind, struct pages *pages,
                        uint64_t heap)
{
    const struct heap_dialect *dialect = kind->reading->own;
    *census = (struct census){.dialect = dialect, .pages = pages, .main = heap};
    memcpy(&census->layout, &kind->settings, sizeof census->layout);
    const struct vm_layout *layout = &census->layout;
    census->is_jit = layout->version == VM_LUAJIT;
    census->reference_size = layout->high_bits ? 4 : 8;
    census->slot_size = census->is_jit ? 8 : PUC_VALUE_SIZE;
    census->global = peek_reference(census, heap + layout->state.global);
    if (peek(census, heap + layout->tag, 1) != layout->state.tag ||
        census->global + layout->state.main_within - heap > PUC_MAIN_DISTANCE || !dialect->open(census))
        return false;
    for (unsigned type = OBJECT_STRING; type < OBJECT_TYPES; type++)
        census->types[census->tags[type] & PUC_TYPE_BITS] = census->tags[type] ? (uint8_t)type : OBJECT_NONE;
    /* A state that was closed may be left as it was, but for its count or its list. */
    uint64_t newest = peek_reference(census, census->lists + census->at->global.lists[0]);
    return newest && newest != heap && census->counted > PUC_LARGEST_CLOSED &&
           census->counted < LARGEST_HEAP && type_at(census, census->registry) == OBJECT_TABLE;
}

uint64_t reading_size(const struct heap_kind *kind, struct pages *pages, uint64_t heap)
{
    struct census census;
    return open_census(&census, kind, pages, heap) ? census.counted : 0;
}

/* The main coroutine points to the global state, which was allocated with it. */
void reading_find(const struct heap_kind *kind, struct pages *pages, uint64_t address, const uint64_t *words,
                  size_t count, address_list *found)
{
    struct vm_layout layout;
    memcpy(&layout, &kind->settings, sizeof layout);
    uint64_t offset = layout.state.global, shift = 8 * (offset % 8), mask = ~layout.high_bits;
    uint64_t state = address - (offset - offset % 8), nearest = state - layout.state.main_within;
    for (size_t i = 0; i < count; i++) {
        if ((words[i] >> shift & mask) - (nearest + 8 * i) - 1 < PUC_MAIN_DISTANCE &&
            reading_size(kind, pages, state + 8 * i))
            (void)vector_push(found, state + 8 * i);
    }
}

uint32_t reading_instance(struct vm *vm, uint64_t heap)
{
    const struct vm_layout *layout = &vm_code_of(vm)->layout;
    uint64_t global = 0;
    reader_read(&vm->process->reader, heap + layout->state.global, &global, layout->high_bits ? 4 : 8);
    const struct modules *modules = global ? cache_instance(vm, global) : NULL;
    return modules ? modules->instance : 0;
}

static void visit(void *context, struct reached object)
{
    struct census *census = context;
    struct heap_walk *walk = census->walk;
    census->pages->has_failed = false;
    uint64_t bytes = type_at(census, object.address) == object.type ? census_read(census, object) : 0;
    if (!bytes || bytes > census->counted || census->pages->has_failed) {
        walk->totals.faults++;
        return;
    }
    walk->totals.live += bytes;
    if (walk->paths)
        paths_count(walk->paths, object.path, object.type, bytes, 1);
    /* Objects that overlap could have the same memory read without end. */
    census->graph->has_given_up |= walk->totals.live > 2 * census->counted + (1 << 20);
}

static void add_root(struct census *census, uint64_t address, enum object_type type, const char *name)
{
    census_reach(census, (struct lua_value){address, type, false}, PATH_ROOT, census_name(census, name));
}

/* What a programmer would call the owner comes first. */
static void walk_from_roots(struct census *census)
{
    static const char *const steps[PATH_STEPS] = {
        [VIA_VALUES] = "[values]",       [VIA_KEYS] = "[keys]",
        [VIA_METATABLE] = "[metatable]", [VIA_ENVIRONMENT] = "[environment]",
        [VIA_UPVALUES] = "[upvalues]",   [VIA_USER_VALUES] = "[user values]",
        [VIA_CODE] = "[code]",           [VIA_STACK] = "[stack]",
    };
    struct graph *graph = census->graph;
    for (size_t i = 0; i < PATH_STEPS; i++)
        census->steps[i] = census_name(census, steps[i]);
    struct lua_value loaded = tables_field(census, census->registry, "_LOADED");
    census->loaded = loaded.type == OBJECT_TABLE ? loaded.address : 0;
    census->is_reaching = true;
    /* They are roots, whatever else has them. */
    graph_mark(graph, census->registry);
    graph_mark(graph, census->main);
    add_root(census, census->globals, OBJECT_TABLE, "_G");
    add_root(census, census->loaded, OBJECT_TABLE, "package.loaded");
    graph_run(graph, 0, visit, census);
    visit(census, (struct reached){census->registry, census_root(census, "[registry]"), OBJECT_TABLE});
    graph_run(graph, 0, visit, census);
    visit(census, (struct reached){census->main, census_root(census, "[main coroutine]"), OBJECT_THREAD});
    if (census->walk->found)
        threads_report(census, census->main);
    graph_run(graph, GRAPH_RANKS, visit, census);
    census->dialect->add_roots(census);
    graph_run(graph, GRAPH_RANKS, visit, census);
}

static void close_census(struct census *census)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&census->functions, &cursor));)
        free(table_pointer(slot->value));
    table_clear(&census->functions);
    table_clear(&census->key_names);
    table_clear(&census->modes);
    if (census->cache)
        cache_free(census->cache);
    free(census->calls.items);
    free(census->memory);
}

bool reading_walk(struct heap_walk *walk)
{
    struct census census;
    struct graph *graph = walk->graph;
    if (!open_census(&census, walk->kind, graph->pages, walk->heap))
        return false;
    census.walk = walk;
    census.graph = graph;
    census.reader = pages_reader(graph->pages);
    walk->totals = (struct heap_totals){.counted = census.counted};
    if ((census.cache = calloc(1, sizeof *census.cache)) &&
        (census.memory = calloc(1, sizeof *census.memory))) {
        vm_memory_use(census.memory, census.dialect->frames, &census.reader, &(struct vm_place){0},
                      &walk->kind->settings);
        graph->pages->has_failed = false;
        walk_from_roots(&census);
    } else {
        graph->has_given_up = graph->is_out_of_memory = true;
    }
    walk->totals.faults += graph->strays;
    if (walk->paths && !graph->has_given_up)
        garbage_count(&census);
    close_census(&census);
    return true;
}
