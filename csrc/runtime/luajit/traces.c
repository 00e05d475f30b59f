#include "runtime/luajit/traces.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"

#define MAX_TRACE_BYTES (16 << 20)
#define MAX_FLUSHED 64
#define SURVEY_INTERVAL_NS (100 * NS_PER_MS)
#define HEADER_SIZE (UINT8_MAX + 8)

/* A place in LuaJIT's array of traces, as it was last seen. */
struct slot {
    uint64_t object, identity;
    struct code_range code;
    struct trace *trace; /* NULL until a sample has needed it */
};

/* Those of one global state. */
struct traces {
    VECTOR(struct slot) slots;
    uint64_t next_survey;               /* of all of them */
    struct trace *flushed[MAX_FLUSHED]; /* a ring; samples from before their end may be still to come */
    size_t next_flushed;
    size_t bytes;
};

static void drop(struct traces *traces, struct slot *slot)
{
    traces->bytes -= slot->trace ? slot->trace->bytes : 0;
    if (slot->trace) {
        struct trace **oldest = &traces->flushed[traces->next_flushed++ % MAX_FLUSHED];
        trace_free(*oldest);
        *oldest = slot->trace;
    }
    slot->trace = NULL;
}

static struct trace *find_flushed(const struct traces *traces, uint64_t address)
{
    for (size_t age = 1; age <= MAX_FLUSHED; age++) {
        struct trace *trace = traces->flushed[(traces->next_flushed - age) % MAX_FLUSHED];
        if (trace && address - trace->code < trace->size)
            return trace;
    }
    return NULL;
}

/* Reads a slot's object again. If that fails, it stays as it was: its process may have ended. */
static bool refresh(struct traces *traces, struct slot *slot, struct vm_memory *memory,
                    uint8_t header[HEADER_SIZE])
{
    const struct vm_layout *layout = &memory->walk.info.layout;
    const struct trace_layout *at = luajit_trace_layout(layout);
    if (!slot->object || !vm_memory_read(memory, header, at->size, slot->object))
        return false;
    size_t number = vm_int(header, at->number) & UINT16_MAX;
    bool is_trace = header[layout->tag] == JIT_TRACE && number == (size_t)(slot - traces->slots.items);
    uint64_t identity = hash_bytes(0, header + at->ir, (size_t)(at->loop - at->ir));
    if (!is_trace || identity != slot->identity)
        drop(traces, slot);
    slot->identity = identity;
    slot->code = (struct code_range){vm_word(header, at->code), is_trace ? vm_int(header, at->code_size) : 0};
    return is_trace;
}

/* Reads the objects that have moved and that of one number, or else all: a new one may have an old one's
 * address. */
static void survey(struct traces *traces, struct vm_memory *memory, uint64_t global, size_t number,
                   bool is_whole)
{
    const struct vm_layout *layout = &memory->walk.info.layout;
    uint8_t header[HEADER_SIZE] = {0};
    size_t size = layout->prototype.constants.stride;
    if (!vm_memory_read(memory, header, JIT_TRACE_COUNT + 4, global + layout->jit.traces))
        return;
    size_t count = vm_int(header, JIT_TRACE_COUNT) & UINT16_MAX;
    uint8_t *objects = vm_memory_copy(memory, vm_word(header, 0), count * size);
    while (objects && traces->slots.count < count && vector_push(&traces->slots, (struct slot){0})) {
    }
    for (size_t i = 1; objects && i < count && i < traces->slots.count; i++) {
        struct slot *slot = &traces->slots.items[i];
        uint64_t object = 0;
        memcpy(&object, objects + i * size, size);
        if (object == slot->object && !is_whole && i != number && slot->code.size)
            continue;
        slot->object = object;
        if (!refresh(traces, slot, memory, header))
            slot->code.size = 0;
    }
    free(objects);
}

/* A flush tells nobody, and the next trace may lie where one did, so each use is checked. */
static struct slot *find_slot(struct traces *traces, struct vm_memory *memory, uint64_t address)
{
    uint8_t header[HEADER_SIZE];
    for (size_t i = 0; i < traces->slots.count; i++) {
        struct slot *slot = &traces->slots.items[i];
        if (range_has(slot->code, address))
            refresh(traces, slot, memory, header);
        if (range_has(slot->code, address))
            return slot;
    }
    return NULL;
}

struct trace *traces_find(struct tracing tracing, const struct vm_entry *entries, uint64_t address)
{
    uint64_t global = entries[1].value, now = clock_ns(CLOCK_MONOTONIC);
    struct vm_memory *memory = tracing.memory;
    struct vm_cache *cache = tracing.vm->state;
    struct traces *traces = table_pointer(table_get(&cache->traces, global));
    if (!traces && (traces = calloc(1, sizeof *traces)) &&
        !table_put(&cache->traces, global, (uintptr_t)traces)) {
        free(traces);
        return NULL;
    }
    if (!traces)
        return NULL;
    struct slot *slot = find_slot(traces, memory, address);
    for (int is_whole = 0; !slot && is_whole <= (now >= traces->next_survey); is_whole++) {
        survey(traces, memory, global, entries[0].value, is_whole);
        traces->next_survey = is_whole ? now + SURVEY_INTERVAL_NS : traces->next_survey;
        slot = find_slot(traces, memory, address);
    }
    if (!slot || slot->trace)
        return slot ? slot->trace : find_flushed(traces, address);
    for (size_t i = 0; traces->bytes > MAX_TRACE_BYTES && i < traces->slots.count; i++)
        drop(traces, &traces->slots.items[i]);
    uint8_t header[HEADER_SIZE];
    if (!refresh(traces, slot, memory, header) || !range_has(slot->code, address))
        return NULL;
    uint64_t identity = slot->identity;
    struct trace *trace = trace_read(tracing, header, &entries[RUNNING]);
    /* It may have been flushed halfway. */
    if (!refresh(traces, slot, memory, header) || slot->identity != identity) {
        trace_free(trace);
        return NULL;
    }
    traces->bytes += trace ? trace->bytes : 0;
    slot->trace = trace;
    return slot->trace;
}

void traces_free(struct vm_cache *cache)
{
    size_t cursor = 0;
    for (struct table_slot *entry; (entry = table_next(&cache->traces, &cursor));) {
        struct traces *traces = table_pointer(entry->value);
        for (size_t i = 0; i < traces->slots.count; i++)
            trace_free(traces->slots.items[i].trace);
        for (size_t i = 0; i < MAX_FLUSHED; i++)
            trace_free(traces->flushed[i]);
        free(traces->slots.items);
        free(traces);
    }
    table_clear(&cache->traces);
}
