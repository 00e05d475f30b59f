#include "runtime/lua_common/late.h"

#define MAX_CLUES 160
#define SAVED_REGISTERS (UW_LAST_PRESERVED - UW_FIRST_PRESERVED + 2)

/* The values that the innermost interpreter frame may have been working with. */
struct clues {
    uint64_t words[MAX_CLUES];
    size_t count;
};

/* From the top down, since a function saves registers first and may leave the rest as it found it. */
static void add_clues(struct clues *clues, struct stack_copy *stack, uint64_t from, uint64_t size)
{
    for (uint64_t at = size / 8; at-- > 0 && at < MAX_CLUES && clues->count < MAX_CLUES;)
        clues->count += stack_copy_read(stack, from + 8 * at, &clues->words[clues->count]) == 0;
}

/* The interpreter's registers were saved by the first of its callees to need them, or else still hold. */
static void gather_clues(struct clues *clues, const struct thread_view *sample, size_t interpreter)
{
    const __u64 *sp = sample->stack_pointers;
    for (size_t i = interpreter; i-- > 0;) {
        uint64_t size = sp[i + 1] - sp[i], saved = 8ULL * SAVED_REGISTERS;
        saved = size < saved ? size : saved;
        add_clues(clues, sample->stack, UW_CALL_PUSH ? sp[i + 1] - saved : sp[i], saved);
    }
    for (int i = UW_LAST_PRESERVED; i >= UW_FIRST_PRESERVED && clues->count < MAX_CLUES; i--)
        clues->words[clues->count++] = sample->regs[i];
    /* Between calls a compiler is free to keep the pc in any register. */
    for (int i = 0; !interpreter && i < UW_REGISTERS; i++) {
        if (i < UW_FIRST_PRESERVED || i > UW_LAST_PRESERVED)
            clues->words[clues->count++] = sample->regs[i];
    }
}

static void read_functions(struct vm_memory *memory, const struct vm *vm)
{
    struct vm_cache *cache = vm->state;
    const struct vm_walk *walk = &memory->walk;
    bool is_new = false;
    for (size_t i = 1; i < walk->count; i++) {
        if (walk->entries[i].kind == VM_LUA)
            cache_prototype(cache, memory, &walk->entries[i], &is_new);
        else if (walk->entries[i].kind == VM_C)
            cache_c_function(vm, walk->entries[i].body, &is_new);
    }
    for (size_t i = 0; is_new && i < cache->instances.count; i++)
        cache->instances.items[i]->is_outdated = true;
}

/* The first clue that points into known bytecode is the pc. The entry is of kind VM_MOVED if none does. */
static struct vm_entry find_by_pc(struct vm_memory *memory, struct vm_cache *cache, const struct clues *clues)
{
    struct vm_entry found = {.kind = VM_MOVED};
    size_t cursor = 0, best = clues->count;
    for (struct table_slot *slot; (slot = table_next(&cache->prototypes, &cursor));) {
        const struct prototype *prototype = table_pointer(slot->value);
        for (size_t i = 0; i < best; i++) {
            uint64_t offset = clues->words[i] - prototype->code_address;
            if (offset > 4ULL * prototype->size || offset & 3)
                continue;
            struct vm_entry entry = {0,
                                     prototype->address,
                                     {prototype->identity},
                                     offset ? (uint32_t)(offset / 4 - 1) : 0,
                                     VM_LUA,
                                     VM_FRESH};
            if (vm_memory_prototype(memory, &entry)) {
                found = entry;
                best = i;
            }
        }
    }
    return found;
}

/* Where the pc is kept in memory, the function that is running now must be the one in the sample's
 * frame. */
static struct vm_entry find_by_closure(const struct vm_walk *walk, const struct thread_view *sample,
                                       size_t interpreter, struct clues *clues)
{
    const __u64 *sp = sample->stack_pointers;
    const struct vm_entry *top = walk->entries, *end = top + walk->count;
    while (top < end && top->kind != VM_LUA)
        top++;
    if (interpreter + 1 < sample->count)
        add_clues(clues, sample->stack, sp[interpreter], sp[interpreter + 1] - sp[interpreter]);
    for (size_t i = 0; top < end && i < clues->count; i++) {
        if (clues->words[i] == top->value)
            return *top;
    }
    return (struct vm_entry){.kind = VM_MOVED};
}

static bool has_native_frame(const struct thread_view *sample, size_t interpreter, const struct vm *vm,
                             const struct vm_entry *entry)
{
    bool is_new = false;
    struct code_range code = cache_c_function(vm, entry->body, &is_new);
    for (size_t i = 0; i < interpreter; i++) {
        if (range_has(code, sample->frames[i]))
            return true;
    }
    return false;
}

/* Drops what has been called since the sample, given the entry that was running then. */
static void drop_newer(struct vm_walk *walk, size_t running, size_t first_kept)
{
    size_t start = running, count = 1;
    while (walk->entries[start].kind != VM_COROUTINE)
        start--;
    uint64_t place = walk->entries[start].body;
    bool is_outer = false;
    for (size_t i = 1; i < walk->count; i++) {
        if (walk->entries[i].kind == VM_COROUTINE)
            is_outer = walk->entries[i].body >= place;
        if (is_outer && (i <= start || i >= first_kept))
            walk->entries[count++] = walk->entries[i];
    }
    walk->count = (__u32)count;
}

/* How many native frames of the interpreter the entries call for at most. */
static size_t count_activations(const struct vm_walk *walk)
{
    bool is_jit = walk->info.layout.version == VM_LUAJIT;
    size_t count = 0;
    for (size_t i = 1; i < walk->count; i++) {
        const struct vm_entry *entry = &walk->entries[i];
        bool is_outermost = i + 1 == walk->count || entry[1].kind != VM_LUA;
        if (is_jit)
            count += entry->kind == VM_COROUTINE;
        else if (entry->kind == VM_LUA)
            count += is_outermost || entry->flags & VM_FRESH || walk->info.layout.version <= VM_LUA52 ||
                     walk->info.layout.call.is_recursive;
    }
    return count;
}

static bool keep_confirmed(struct vm_walk *walk, const struct vm *vm, const struct thread_view *sample,
                           const struct vm_entry *running, size_t interpreter, bool is_blocked)
{
    for (size_t i = 1; i < walk->count; i++) {
        if (walk->entries[i].kind == VM_BROKEN)
            return false;
    }
    for (size_t i = 2; i < walk->count; i++) {
        if (walk->entries[i].kind != VM_LUA || walk->entries[i].body != running->body)
            continue;
        walk->entries[i].pc = running->pc;
        size_t first = i;
        while (walk->entries[first - 1].kind == VM_C &&
               (is_blocked || has_native_frame(sample, interpreter, vm, &walk->entries[first - 1])))
            first--;
        drop_newer(walk, i, first);
        return true;
    }
    return false;
}

/* The pc names the running function even after it has returned, though not its callers. */
static void keep_alone(struct vm_walk *walk, const struct vm_cache *cache, const struct vm_entry *running)
{
    walk->entries[1] = (struct vm_entry){.value = cache->instances.items[0]->global, .kind = VM_COROUTINE};
    walk->entries[2] = *running;
    walk->entries[3] = (struct vm_entry){.kind = VM_MOVED};
    walk->count = 4;
}

/* Whether the thread is still in the native calls that it was in, as far out as its innermost coroutine. */
static bool has_not_moved(struct vm_memory *memory, const struct thread_view *sample)
{
    enum { MOST_WORDS = 2048 };
    const struct vm_walk *walk = &memory->walk;
    uint64_t now[MOST_WORDS], then, sp = sample->regs[UW_SP], count = (walk->entries[1].body - sp) / 8;
    if (walk->count < 3 || count > MOST_WORDS || !vm_memory_read(memory, now, 8 * count, sp))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (stack_copy_read(sample->stack, sp + 8 * i, &then) || then != now[i])
            return false;
    }
    return true;
}

struct vm_section late_read(struct vm_memory *memory, struct vm *vm, const struct thread_view *sample,
                            bool is_blocked)
{
    struct vm_cache *cache = vm->state;
    struct code_range code = {vm->place.interpreter, vm->place.interpreter_size};
    size_t count = 0, innermost = 0;
    for (size_t i = 0; i < sample->count; i++) {
        innermost = count ? innermost : i;
        count += range_has(code, sample->frames[i]);
    }
    /* A native walk ends in a trace. */
    bool is_jit = memory->walk.info.layout.version == VM_LUAJIT;
    if (!count && !(is_jit && is_blocked))
        return (struct vm_section){NULL, 0};
    memory->dialect->walk(memory, sample);
    struct vm_walk *walk = &memory->walk;
    bool is_steady = is_blocked && has_not_moved(memory, sample);
    if (is_jit && is_steady)
        return vm_memory_section(memory);
    walk->entries[0].flags |= is_steady ? 0 : VM_UNSTEADY;
    if (!count)
        return (struct vm_section){NULL, 0};
    struct clues clues = {.count = 0};
    gather_clues(&clues, sample, innermost);
    read_functions(memory, vm);
    bool has_pc = !vm_saves_pc(&walk->info.layout);
    struct vm_entry running =
        has_pc ? find_by_pc(memory, cache, &clues) : find_by_closure(walk, sample, innermost, &clues);
    if (running.kind == VM_LUA && keep_confirmed(walk, vm, sample, &running, innermost, is_blocked) &&
        count_activations(walk) >= count)
        return vm_memory_section(memory);
    walk->count = 1;
    if (running.kind == VM_LUA && has_pc && cache->instances.count)
        keep_alone(walk, cache, &running);
    return vm_memory_section(memory);
}
