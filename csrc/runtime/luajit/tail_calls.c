#include "runtime/luajit/tail_calls.h"

#include "runtime/luajit/details.h"
#include "runtime/luajit/layouts.h"

#define MAX_SUSPECTS 24

/* A function that a name stands for. */
struct suspect {
    struct vm_entry entry;
    struct call_name name;
};

struct inquiry {
    struct vm_memory *memory;
    const struct modules *modules;
    struct suspect suspects[MAX_SUSPECTS];
    size_t count;
};

uint32_t tail_calls_next(const struct prototype *prototype, uint32_t pc)
{
    while (++pc < prototype->size) {
        uint32_t opcode = prototype->code[pc] & JIT_OPCODE_BITS;
        if (opcode < MAX_ROLES && luajit_roles()->bytecode[opcode] == CODE_TAIL_CALLS)
            return pc;
    }
    return 0;
}

static void add_suspect(struct inquiry *inquiry, struct vm_entry entry, struct call_name name)
{
    for (size_t i = 0; i < inquiry->count; i++) {
        if (inquiry->suspects[i].entry.body == entry.body && inquiry->suspects[i].entry.value == entry.value)
            return;
    }
    if (inquiry->count < MAX_SUSPECTS)
        inquiry->suspects[inquiry->count++] = (struct suspect){entry, name};
}

/* The table that a field is of is not known, so those of all modules are tried. */
static void add_suspects(struct inquiry *inquiry, const struct vm_entry *caller, struct call_name name)
{
    struct vm_memory *memory = inquiry->memory;
    struct vm_entry entry;
    uint64_t constant = name.source == FROM_FIELD ? luajit_constant(memory, caller, name.index) : 0;
    if (luajit_look_up(memory, caller, name, &entry))
        add_suspect(inquiry, entry, name);
    for (size_t i = 0; name.source == FROM_FIELD && inquiry->modules && i < inquiry->modules->fields.count;
         i++) {
        const struct module_field *field = &inquiry->modules->fields.items[i];
        if (field->key == constant && vm_memory_closure(memory, field->value, &entry))
            add_suspect(inquiry, entry, name);
    }
}

struct call_name tail_calls_check(struct vm_cache *cache, struct vm_memory *memory,
                                  const struct modules *modules, const struct link *callee,
                                  struct call_name name)
{
    const struct vm_entry *wanted = callee->entry;
    struct inquiry inquiry = {memory, modules, .count = 0};
    bool is_new, is_doubtful = false;
    add_suspects(&inquiry, callee[1].entry, name);
    size_t direct = inquiry.count;
    for (size_t i = 0; i < inquiry.count; i++) {
        const struct suspect *suspect = &inquiry.suspects[i];
        if (vm_is_same_function(&suspect->entry, wanted))
            return suspect->name;
        const struct prototype *prototype =
            suspect->entry.kind == VM_LUA ? cache_prototype(cache, memory, &suspect->entry, &is_new) : NULL;
        for (uint32_t pc = 0; prototype && (pc = tail_calls_next(prototype, pc));) {
            is_doubtful |= i < direct;
            add_suspects(&inquiry, &suspect->entry, cache_call_name(cache, prototype, pc));
        }
    }
    if (is_doubtful && name.source != FROM_FIELD)
        return (struct call_name){0};
    /* A variable may have changed since, and a field may be another table's. */
    if (is_doubtful || (direct && name.source != FROM_FIELD))
        name.rank = NAME_OF_ROLE;
    return name;
}
