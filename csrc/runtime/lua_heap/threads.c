/* A coroutine: what its calls hold, and where it is suspended. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/lua_heap/census.h"

#define READINGS 3 /* of one that is resumed meanwhile */

/* The number of the instruction that a call is at. */
static uint32_t pc_of(const struct census *census, const struct vm_entry *entry, uint64_t next)
{
    const __typeof__(census->layout.prototype) *at = &census->layout.prototype;
    uint64_t code = census->is_jit ? entry->body + at->size : peek(census, entry->body + at->code.items, 8);
    uint64_t offset = next - code;
    if (offset > 4 * peek(census, entry->body + at->code.count, 4) || offset % 4)
        return VM_NO_PC;
    return offset ? (uint32_t)(offset / 4 - 1) : 0;
}

/* A running function's place is not known. The locals that last to its end are the ones that matter. */
static const char *name_of_local(const struct prototype *prototype, uint32_t slot, uint32_t pc)
{
    const char *name = pc == VM_NO_PC ? NULL : prototype_local(prototype, slot, pc);
    for (uint32_t back = 1; !name && pc == VM_NO_PC && back <= 3 && back <= prototype->size; back++)
        name = prototype_local(prototype, slot, prototype->size - back);
    return name && *name != '(' ? name : NULL;
}

static void reach_later(struct census *census, struct lua_value object, uint32_t path, unsigned rank)
{
    if (census->walk->paths)
        graph_reach_later(census->graph, (struct reached){object.address, path, object.type}, rank);
    else
        census_reach(census, object, path, 0);
}

/*
 * Calls come and go, and an object is to have the same path in each snapshot. So a call has only what nothing
 * else leads to, nor any of its callers.
 */
static void reach_call(struct census *census, struct activation call, uint64_t end, uint32_t path,
                       unsigned depth)
{
    struct vm_entry entry;
    const struct prototype *prototype =
        census->walk->paths && !call.is_bare ? census_function(census, call.function, &entry) : NULL;
    char text[2 * MAX_VM_TEXT + 16];
    if (prototype) {
        const char *name = prototype->is_main ? "main chunk" : prototype->name;
        snprintf(text, sizeof text, "%.200s (%s:%u)", name ? name : "function", prototype->chunk,
                 prototype->first_line);
    }
    uint32_t step = prototype ? census_name(census, text) : census->steps[VIA_STACK];
    struct lua_value function = {call.function, call.is_bare ? OBJECT_NONE : OBJECT_FUNCTION, false};
    if (is_wanted(census, function))
        reach_later(census, function, census_step(census, path, step), depth);
    for (uint64_t slot = call.base; slot < end && graph_goes_on(census->graph); slot += census->slot_size) {
        struct lua_value value = peek_value(census, slot);
        const char *local = prototype && is_wanted(census, value)
                                ? name_of_local(prototype, (uint32_t)((slot - call.base) / census->slot_size),
                                                pc_of(census, &entry, call.pc))
                                : NULL;
        if (!local)
            continue;
        snprintf(text, sizeof text, "local %s", local);
        reach_later(census, value,
                    census_step(census, census_step(census, path, step), census_name(census, text)), depth);
    }
}

uint64_t threads_visit(struct census *census, struct reached thread)
{
    uint64_t bytes = census->dialect->read_thread(census, thread.address);
    if (!census->is_reaching || bytes > census->counted)
        return bytes;
    struct stack_parts stack = census->dialect->list_calls(census, thread.address);
    /* Telling of a coroutine that is reached from here lists that one's calls. */
    __typeof__(census->calls) calls = census->calls;
    memset(&census->calls, 0, sizeof census->calls);
    for (size_t i = calls.count; i-- > 0;) {
        uint64_t end = i && calls.items[i - 1].base < stack.top ? calls.items[i - 1].base : stack.top;
        size_t depth = calls.count - 1 - i;
        if (calls.items[i].base >= stack.bottom)
            reach_call(census, calls.items[i], end, thread.path,
                       depth < GRAPH_RANKS - 2 ? (unsigned)depth : GRAPH_RANKS - 2);
    }
    free(census->calls.items);
    census->calls = calls;
    for (uint64_t slot = stack.bottom; slot < stack.top && graph_goes_on(census->graph);
         slot += census->slot_size) {
        struct lua_value value = peek_value(census, slot);
        if (is_wanted(census, value))
            reach_later(census, value, census_step(census, thread.path, census->steps[VIA_STACK]),
                        GRAPH_RANKS - 1);
    }
    uint64_t globals = thread.address + census->at->state.globals;
    if (census->at->state.globals)
        census_reach(census,
                     census->is_jit ? (struct lua_value){peek_reference(census, globals), OBJECT_TABLE, false}
                                    : peek_value(census, globals),
                     thread.path, census->steps[VIA_ENVIRONMENT]);
    return bytes;
}

/* A host with fibers leaves a coroutine running, on a native stack that no thread is on. */
static bool is_in_fiber(const struct census *census, uint64_t state)
{
    const address_ranges *stacks = census->walk->stacks;
    uint64_t anchor = peek(census, state + census->layout.state.anchor, 8);
    for (size_t i = 0; stacks && i < stacks->count; i++) {
        if (anchor >= stacks->items[i].start && anchor < stacks->items[i].end)
            return false;
    }
    return stacks && anchor;
}

/* One that has a Lua function and has yet to call it is suspended too. */
static size_t describe_unstarted(struct census *census, struct stack_parts stack, struct vm_entry *entries)
{
    uint64_t slot = stack.bottom + (census->is_jit ? census->layout.jit.frame_size : census->slot_size);
    struct lua_value first = slot < stack.top ? peek_value(census, slot) : (struct lua_value){0};
    if (first.type != OBJECT_FUNCTION)
        return 0;
    entries[0] = (struct vm_entry){.kind = VM_UNSTARTED};
    census_function(census, first.address, &entries[1]);
    return entries[1].kind == VM_LUA ? 2 : 0;
}

/* Returns how many entries there are: none unless it is suspended. The last is VM_BROKEN if it made no sense.
 */
static size_t describe(struct census *census, uint64_t state, struct vm_entry *entries, size_t most)
{
    uint64_t status = peek(census, state + census->layout.state.status, 1);
    bool has_anchor = peek(census, state + census->layout.state.anchor, 8);
    if (status != VM_YIELDED &&
        (status || (has_anchor ? !is_in_fiber(census, state) : state == census->main)))
        return 0;
    struct stack_parts stack = census->dialect->list_calls(census, state);
    if (!status && !has_anchor)
        return census->calls.count || !stack.is_sound ? 0 : describe_unstarted(census, stack, entries);
    size_t count = 0;
    for (; count < census->calls.count && count < most - 1; count++) {
        struct activation call = census->calls.items[count];
        struct vm_entry *entry = &entries[count];
        *entry = (struct vm_entry){call.function, call.function, .pc = VM_NO_PC, .kind = VM_C};
        if (!call.is_bare)
            census_function(census, call.function, entry);
        if (entry->kind == VM_LUA && call.pc && (entry->pc = pc_of(census, entry, call.pc)) == VM_NO_PC)
            entry->kind = VM_BROKEN;
        entry->flags = call.flags;
        if (entry->kind == VM_BROKEN)
            return count + 1;
    }
    if (count < census->calls.count || !stack.is_sound)
        entries[count++] = (struct vm_entry){.kind = stack.is_sound ? VM_FULL : VM_BROKEN};
    return count;
}

void threads_report(struct census *census, uint64_t state)
{
    struct vm_entry *entries = census->memory->walk.entries;
    bool had_failed = census->pages->has_failed;
    size_t count = 0;
    for (int i = 0; i < READINGS && type_at(census, state) == OBJECT_THREAD; i++) {
        census->pages->has_failed = false;
        count = describe(census, state, entries + 2, VM_MAX_ENTRIES - 2);
        if (!count || entries[count + 1].kind != VM_BROKEN || !census->graph->is_live)
            break;
        pages_forget(census->pages);
    }
    census->pages->has_failed = had_failed;
    entries[0] = (struct vm_entry){.kind = VM_HEADER};
    entries[1] = (struct vm_entry){.value = census->global, .kind = VM_COROUTINE};
    if (count)
        census->walk->found(census->walk->context,
                            (struct vm_section){(const __u64 *)entries, (count + 2) * sizeof *entries / 8});
}
