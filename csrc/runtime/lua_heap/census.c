/* From one object to the next. */
#include "runtime/lua_heap/census.h"

#include <stdio.h>
#include <stdlib.h>

uint32_t census_name(const struct census *census, const char *text)
{
    return census->walk->paths ? paths_name(census->walk->paths, text) : 0;
}

uint32_t census_step(const struct census *census, uint32_t path, uint32_t name)
{
    return name ? paths_step(census->walk->paths, path, name, census->steps[VIA_VALUES]) : path;
}

void census_reach(struct census *census, struct lua_value object, uint32_t path, uint32_t name)
{
    if (!is_wanted(census, object))
        return;
    graph_reach(census->graph,
                (struct reached){object.address, census_step(census, path, name), object.type});
    /* At once, since a running target's may not last until its turn. */
    if (object.type == OBJECT_THREAD && census->walk->found)
        threads_report(census, object.address);
}

void census_reach_at(struct census *census, uint64_t address, enum object_type type, uint32_t path,
                     uint32_t name)
{
    census_reach(census, (struct lua_value){peek_reference(census, address), type, false}, path, name);
}

/* What is kept of a prototype. Reading one takes dozens of reads. */
struct known_function {
    struct vm_identity identity;
    const struct prototype *prototype;
};

static const struct known_function *learn(struct census *census, uint64_t prototype)
{
    struct known_function *known = table_pointer(table_get(&census->functions, prototype));
    struct vm_entry entry;
    bool is_new;
    if (known || !vm_memory_identify(census->memory, prototype, &entry) || !(known = malloc(sizeof *known)))
        return known;
    *known = (struct known_function){
        entry.identity,
        census->walk->paths ? cache_prototype(census->cache, census->memory, &entry, &is_new) : NULL};
    if (table_put(&census->functions, prototype, (uintptr_t)known))
        return known;
    free(known);
    return NULL;
}

const struct prototype *census_function(struct census *census, uint64_t closure, struct vm_entry *entry)
{
    const struct vm_layout *layout = &census->layout;
    *entry = (struct vm_entry){.value = closure, .pc = VM_NO_PC, .kind = VM_BROKEN};
    if (type_at(census, closure) != OBJECT_FUNCTION)
        return NULL;
    if (peek(census, closure + layout->closure.kind, 1) & layout->closure.is_c) {
        entry->body = peek(census, closure + layout->closure.c_function, 8);
        entry->kind = VM_C;
        return NULL;
    }
    entry->body = peek_reference(census, closure + layout->closure.prototype) -
                  (census->is_jit ? layout->prototype.size : 0);
    const struct known_function *known = learn(census, entry->body);
    if (!known)
        return NULL;
    entry->identity = known->identity;
    entry->kind = VM_LUA;
    return known->prototype;
}

static uint32_t name_upvalue(struct census *census, uint64_t closure, uint32_t index)
{
    struct vm_entry entry;
    const struct prototype *prototype = census->walk->paths ? census_function(census, closure, &entry) : NULL;
    const char *name = prototype ? prototype_upvalue(prototype, index) : NULL;
    char text[MAX_VM_TEXT + sizeof "upvalue "];
    if (!name || !*name)
        return census->steps[VIA_UPVALUES];
    snprintf(text, sizeof text, "upvalue %s", name);
    return census_name(census, text);
}

static uint64_t upvalue_of(const struct census *census, uint64_t closure, uint32_t index)
{
    return peek_reference(census, closure + census->at->closure.upvalues + index * census->reference_size);
}

/* An upvalue is no step of its own, or whatever it holds would seem further away than it is. */
static void reach_upvalue(struct census *census, struct reached closure, uint32_t index)
{
    const struct heap_layout *at = census->at;
    uint64_t upvalue = upvalue_of(census, closure.address, index);
    if (!graph_mark(census->graph, upvalue))
        return;
    if (at->upvalue.tag && type_at(census, upvalue) != OBJECT_UPVALUE) {
        census->walk->totals.faults++;
        return;
    }
    struct lua_value value = peek_value(census, peek_reference(census, upvalue + at->upvalue.value));
    if (is_wanted(census, value))
        census_reach(census, value, closure.path, name_upvalue(census, closure.address, index));
    census->walk->totals.live += at->upvalue.size;
    if (census->walk->paths)
        paths_count(census->walk->paths, closure.path, OBJECT_UPVALUE, at->upvalue.size, 1);
}

static uint64_t visit_function(struct census *census, struct reached closure)
{
    const struct vm_layout *layout = &census->layout;
    const struct heap_layout *at = census->at;
    uint64_t address = closure.address, count = peek(census, address + at->closure.count, 1);
    if (at->closure.environment)
        census_reach_at(census, address + at->closure.environment, OBJECT_TABLE, closure.path,
                        census->steps[VIA_ENVIRONMENT]);
    if (peek(census, address + layout->closure.kind, 1) & layout->closure.is_c) {
        for (uint64_t i = 0; i < count; i++)
            census_reach(census, peek_value(census, address + at->closure.values + i * census->slot_size),
                         closure.path, census->steps[VIA_UPVALUES]);
        return at->closure.values + count * census->slot_size;
    }
    uint64_t code = peek_reference(census, address + layout->closure.prototype);
    census_reach(census,
                 (struct lua_value){code - (code && census->is_jit ? layout->prototype.size : 0),
                                    OBJECT_PROTOTYPE, false},
                 closure.path, census->steps[VIA_CODE]);
    uint64_t bytes = at->closure.upvalues + count * census->reference_size;
    for (uint32_t i = 0; i < count; i++) {
        if (census->is_reaching)
            reach_upvalue(census, closure, i);
        else if (!at->upvalue.tag && graph_mark(census->graph, upvalue_of(census, address, i)))
            bytes += at->upvalue.size; /* Lua 5.3 has them on no list */
    }
    return bytes;
}

uint64_t census_read(struct census *census, struct reached object)
{
    switch (object.type) {
    case OBJECT_TABLE:
        return tables_visit(census, object);
    case OBJECT_FUNCTION:
        return visit_function(census, object);
    case OBJECT_THREAD:
        return threads_visit(census, object);
    case OBJECT_UPVALUE:
        return census->at->upvalue.size;
    case OBJECT_USERDATA:
        census_reach_at(census, object.address + census->at->userdata.metatable, OBJECT_TABLE, object.path,
                        census->steps[VIA_METATABLE]);
        if (census->at->userdata.environment)
            census_reach_at(census, object.address + census->at->userdata.environment, OBJECT_TABLE,
                            object.path, census->steps[VIA_ENVIRONMENT]);
        return census->dialect->read_other(census, object);
    default:
        return census->dialect->read_other(census, object);
    }
}
