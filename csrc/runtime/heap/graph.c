#include "runtime/heap/graph.h"

#include <stdlib.h>

#include "base/clock.h"

#define REGION_BYTES (1ULL << 20)
#define TYPE_BITS 8
#define FRESH_NS (250 * 1000ULL) /* for which a running target's page counts as what it has now */

struct queued_object {
    uint32_t place; /* its offset in its region, above its type */
    uint32_t path;
};

struct graph_region {
    uint64_t start;
    VECTOR(struct queued_object) queue;
    uint64_t marks[REGION_BYTES / 8 / 64];
};

/* NULL for one that has no memory at the address. */
static struct graph_region *region_of(struct graph *graph, uint64_t address)
{
    uint64_t start = address - address % REGION_BYTES;
    if (graph->latest && graph->latest->start == start)
        return graph->latest;
    struct graph_region *region = table_pointer(table_get(&graph->regions, start));
    if (region)
        return graph->latest = region;
    if (!pages_fetch(graph->pages, address, address + 1))
        return NULL;
    if (!(region = calloc(1, sizeof *region)) || !table_put(&graph->regions, start, (uintptr_t)region)) {
        free(region);
        graph->has_given_up = graph->is_out_of_memory = true;
        return NULL;
    }
    region->start = start;
    return graph->latest = region;
}

bool graph_is_new(struct graph *graph, uint64_t address)
{
    const struct graph_region *region = address && address % 8 == 0 ? region_of(graph, address) : NULL;
    uint64_t word = address % REGION_BYTES / 8;
    graph->strays += address && !region;
    return region && !(region->marks[word / 64] >> word % 64 & 1);
}

bool graph_mark(struct graph *graph, uint64_t address)
{
    uint64_t word = address % REGION_BYTES / 8;
    if (!graph_is_new(graph, address))
        return false;
    graph->latest->marks[word / 64] |= 1ULL << word % 64;
    return true;
}

static void need(struct graph *graph, bool has_memory)
{
    graph->is_out_of_memory |= !has_memory;
    graph->has_given_up |= !has_memory;
}

void graph_reach(struct graph *graph, struct reached object)
{
    if (!graph_mark(graph, object.address))
        return;
    struct graph_region *region = graph->latest;
    uint32_t place = (uint32_t)(object.address % REGION_BYTES) << TYPE_BITS | object.type;
    need(graph, (region->queue.count || vector_push(&graph->waiting, region)) &&
                    vector_push(&region->queue, (struct queued_object){place, object.path}));
}

void graph_reach_later(struct graph *graph, struct reached object, unsigned rank)
{
    if (graph_is_new(graph, object.address))
        need(graph, vector_push(&graph->later[rank < GRAPH_RANKS ? rank : GRAPH_RANKS - 1], object));
}

void graph_reach_with(struct graph *graph, uint64_t key, struct reached object)
{
    if (!graph_is_new(graph, key))
        graph_reach(graph, object);
    else
        need(graph,
             vector_push(&graph->dependents, (struct dependent){object, table_get(&graph->keys, key)}) &&
                 table_put(&graph->keys, key, graph->dependents.count));
}

bool graph_check_time(struct graph *graph)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (graph->is_live && now - graph->refreshed_at > FRESH_NS) {
        pages_forget(graph->pages);
        graph->refreshed_at = now;
    }
    graph->has_given_up |= now > graph->deadline || (graph->must_quit && *graph->must_quit);
    return !graph->has_given_up;
}

/* What one region has of a level. */
struct batch {
    uint64_t start;
    struct queued_object *objects;
    size_t count;
};

static int compare_batches(const void *one, const void *other)
{
    uint64_t a = ((const struct batch *)one)->start, b = ((const struct batch *)other)->start;
    return a < b ? -1 : a > b;
}

static int compare_places(const void *one, const void *other)
{
    uint32_t a = ((const struct queued_object *)one)->place, b = ((const struct queued_object *)other)->place;
    return a < b ? -1 : a > b;
}

static void visit_batch(struct graph *graph, struct batch batch, void (*visit)(void *, struct reached),
                        void *context)
{
    uint64_t lowest = REGION_BYTES, highest = 0;
    for (size_t i = 0; i < batch.count; i++) {
        uint64_t offset = batch.objects[i].place >> TYPE_BITS;
        lowest = offset < lowest ? offset : lowest;
        highest = offset > highest ? offset : highest;
    }
    if (graph->is_live)
        qsort(batch.objects, batch.count, sizeof *batch.objects, compare_places);
    else if (batch.count > 8 + (highest - lowest) / PAGE_BYTES / 2)
        pages_fetch(graph->pages, batch.start + lowest, batch.start + highest + 1);
    for (size_t i = 0; i < batch.count && graph_goes_on(graph); i++) {
        struct queued_object queued = batch.objects[i];
        uint64_t address = batch.start + (queued.place >> TYPE_BITS);
        visit(context, (struct reached){address, queued.path, queued.place % (1 << TYPE_BITS)});
        size_t next = graph->keys.count ? table_get(&graph->keys, address) : 0;
        for (; next; next = graph->dependents.items[next - 1].next)
            graph_reach(graph, graph->dependents.items[next - 1].object);
    }
}

static void visit_level(struct graph *graph, void (*visit)(void *, struct reached), void *context)
{
    size_t count = graph->waiting.count;
    struct batch *level = malloc(count * sizeof *level);
    need(graph, level);
    if (!level)
        return;
    for (size_t i = 0; i < count; i++) {
        struct graph_region *region = graph->waiting.items[i];
        level[i] = (struct batch){region->start, region->queue.items, region->queue.count};
        memset(&region->queue, 0, sizeof region->queue);
    }
    graph->waiting.count = 0;
    qsort(level, count, sizeof *level, compare_batches);
    for (size_t i = 0; i < count; i++) {
        visit_batch(graph, level[i], visit, context);
        free(level[i].objects);
    }
    free(level);
}

void graph_run(struct graph *graph, unsigned ranks, void (*visit)(void *, struct reached), void *context)
{
    while (!graph->has_given_up) {
        unsigned rank = 0;
        while (rank < ranks && !graph->later[rank].count)
            rank++;
        if (graph->waiting.count) {
            visit_level(graph, visit, context);
        } else if (rank < ranks) {
            for (size_t i = 0; i < graph->later[rank].count; i++)
                graph_reach(graph, graph->later[rank].items[i]);
            graph->later[rank].count = 0;
        } else {
            return;
        }
    }
}

void graph_free(struct graph *graph)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&graph->regions, &cursor));) {
        struct graph_region *region = table_pointer(slot->value);
        free(region->queue.items);
        free(region);
    }
    for (unsigned rank = 0; rank < GRAPH_RANKS; rank++)
        free(graph->later[rank].items);
    table_clear(&graph->regions);
    table_clear(&graph->keys);
    free(graph->waiting.items);
    free(graph->dependents.items);
}
