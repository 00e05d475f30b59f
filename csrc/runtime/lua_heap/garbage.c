/*
 * What no root leads to is found on the collector's lists. They are in the order of age and not of address,
 * and so slow to follow. But garbage is mostly young, and the search ends when the VM's count is met.
 */
#include "base/clock.h"
#include "runtime/lua_heap/census.h"

#define LONGEST_SEARCH_NS (2 * NS_PER_SECOND)
#define SMALL_HEAP (16 << 20) /* is searched to its end */

struct search {
    struct census *census;
    uint32_t garbage, own;
    uint64_t fixed_bytes, steps_left;
};

static uint64_t unaccounted(const struct search *search)
{
    const struct census *census = search->census;
    uint64_t found =
        census->walk->totals.live + census->walk->totals.garbage + census->own_bytes + search->fixed_bytes;
    return census->counted > found ? census->counted - found : 0;
}

static bool is_met(const struct search *search)
{
    return search->census->counted > SMALL_HEAP && unaccounted(search) < search->census->counted / 1000;
}

static void follow(struct search *search, uint64_t first)
{
    struct census *census = search->census;
    for (uint64_t address = first;
         address && search->steps_left && !is_met(search) && graph_goes_on(census->graph);
         search->steps_left--) {
        enum object_type type = type_at(census, address);
        if (!type)
            return;
        uint64_t bytes =
            graph_mark(census->graph, address) ? census_read(census, (struct reached){address, 0, type}) : 0;
        bool is_fixed = has_flag(census, address, census->at->fixed);
        if (bytes && bytes <= census->counted) {
            *(is_fixed ? &search->fixed_bytes : &census->walk->totals.garbage) += bytes;
            paths_count(census->walk->paths, is_fixed ? search->own : search->garbage, type, bytes, 1);
        }
        address = peek_reference(census, address);
        address = address == first ? 0 : address; /* those that await a finalizer may be a ring */
    }
}

void garbage_count(struct census *census)
{
    struct graph *graph = census->graph;
    struct search search = {census, census_root(census, "[garbage]"), census_root(census, "[the VM's own]"),
                            0, census->counted / 8};
    uint64_t deadline = graph->deadline, soon = clock_ns(CLOCK_MONOTONIC) + LONGEST_SEARCH_NS;
    graph->deadline = soon < deadline ? soon : deadline;
    census->is_reaching = false;
    /* From Lua 5.3 on the lists have all strings. The low bit of LuaJIT's chains is a flag. */
    bool has_chains = census->is_jit || census->layout.version <= VM_LUA52;
    for (size_t i = ARRAY_LENGTH(census->at->global.lists); i-- > 0;) {
        if (census->at->global.lists[i])
            follow(&search, peek_reference(census, census->lists + census->at->global.lists[i]));
    }
    for (uint64_t i = 0; has_chains && i < census->string_count && !is_met(&search) && graph_goes_on(graph);
         i++)
        follow(&search, peek_reference(census, census->strings + i * census->reference_size) & ~1ULL);
    uint64_t rest = unaccounted(&search), unlisted = graph->has_given_up ? rest : 0;
    uint64_t unknown = census->walk->totals.faults ? rest - unlisted : 0;
    uint64_t table = census->string_count * census->reference_size;
    paths_count(census->walk->paths, census_root(census, "[table of strings]"), OBJECT_NONE, table, 0);
    paths_count(census->walk->paths, search.own, OBJECT_NONE,
                census->own_bytes - table + rest - unlisted - unknown, 0);
    if (unlisted)
        paths_count(census->walk->paths, search.garbage, OBJECT_NONE, unlisted, 0);
    if (unknown)
        paths_count(census->walk->paths, census_root(census, "[unknown]"), OBJECT_NONE, unknown, 0);
    census->walk->totals.garbage += unlisted;
    graph->has_given_up = graph->is_out_of_memory;
    graph->deadline = deadline;
}
