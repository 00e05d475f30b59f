#include "runtime/late.h"

#define MAX_CLUES 160
#define SAVED_REGISTERS (UW_LAST_PRESERVED - UW_FIRST_PRESERVED + 2)

/* The values that the innermost interpreter frame may have been working with. */
struct clues {
    uint64_t words[MAX_CLUES];
    size_t count;
};

static void add_clues(struct clues *clues, struct stack_copy *stack, uint64_t from, uint64_t to)
{
    for (uint64_t at = from; at < to && at - from < 8 * MAX_CLUES && clues->count < MAX_CLUES; at += 8)
        clues->count += stack_copy_read(stack, at, &clues->words[clues->count]) == 0;
}

/* They are in the registers that calls preserve, in its own frame, or wherever its callees saved those. */
static void gather_clues(struct clues *clues, const struct late_sample *sample, size_t interpreter)
{
    const __u64 *sp = sample->stack_pointers;
    for (int i = UW_FIRST_PRESERVED; i <= UW_LAST_PRESERVED; i++)
        clues->words[clues->count++] = sample->regs[i];
    if (interpreter + 1 < sample->count)
        add_clues(clues, sample->stack, sp[interpreter], sp[interpreter + 1]);
    for (size_t i = interpreter; i-- > 0;) {
        uint64_t size = sp[i + 1] - sp[i], saved = 8ULL * SAVED_REGISTERS;
        saved = size < saved ? size : saved;
        uint64_t from = UW_CALL_PUSH ? sp[i + 1] - saved : sp[i];
        add_clues(clues, sample->stack, from, from + saved);
    }
}

/* The number of the instruction that a clue points after, or VM_NO_PC. */
static uint32_t find_pc(const struct clues *clues, size_t count, const struct prototype *prototype)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = clues->words[i] - prototype->code_address;
        if (offset <= 4ULL * prototype->size && !(offset & 3))
            return offset ? (uint32_t)(offset / 4 - 1) : 0;
    }
    return VM_NO_PC;
}

static bool was_running(struct runtime *runtime, struct vm_process *vm, const struct clues *clues,
                        struct vm_entry *entry)
{
    bool is_new = false;
    const struct prototype *prototype =
        entry->kind == VM_LUA ? runtime_prototype(runtime, vm, entry, &is_new) : NULL;
    for (size_t i = 0; is_new && i < vm->instances.count; i++)
        vm->instances.items[i]->is_outdated = true;
    if (!prototype)
        return false;
    if (prototype->version != VM_LUA53) {
        uint32_t pc = find_pc(clues, clues->count, prototype);
        entry->pc = pc == VM_NO_PC ? entry->pc : pc;
        return pc != VM_NO_PC;
    }
    /* It keeps its pc in memory, where the sample did not see it. */
    for (size_t i = 0; i < clues->count; i++) {
        if (clues->words[i] == entry->value)
            return true;
    }
    return false;
}

static bool has_native_frame(const struct late_sample *sample, size_t interpreter, struct process *process,
                             const struct vm_entry *entry)
{
    bool is_new;
    struct code_range code = runtime_c_function(process, entry->body, &is_new);
    for (size_t i = 0; i < interpreter; i++) {
        if (range_has(code, sample->frames[i]))
            return true;
    }
    return false;
}

/* Drops what has been called since the sample, given the entry that was running then. */
static void drop_newer(struct vm_walk *walk, size_t running, size_t first_kept)
{
    size_t section = running, count = 1;
    while (walk->entries[section].kind != VM_SECTION)
        section--;
    uint64_t place = walk->entries[section].body;
    bool is_outer = false;
    for (size_t i = 1; i < walk->count; i++) {
        if (walk->entries[i].kind == VM_SECTION)
            is_outer = walk->entries[i].body >= place;
        if (is_outer && (i <= section || i >= first_kept))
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
            count += entry->kind == VM_SECTION;
        else if (entry->kind == VM_LUA)
            count += is_outermost || entry->flags & VM_FRESH || walk->info.layout.version == VM_LUA51;
    }
    return count;
}

static bool keep_confirmed(struct runtime *runtime, struct process *process, const struct late_sample *sample,
                           const struct clues *clues, size_t interpreter)
{
    struct vm_walk *walk = &runtime->memory.walk;
    for (size_t i = 1; i < walk->count; i++) {
        if (walk->entries[i].kind == VM_BROKEN)
            return false;
    }
    for (size_t i = 2; i < walk->count; i++) {
        if (!was_running(runtime, process->runtime, clues, &walk->entries[i]))
            continue;
        size_t first = i;
        while (
            walk->entries[first - 1].kind == VM_C &&
            (sample->is_blocked || has_native_frame(sample, interpreter, process, &walk->entries[first - 1])))
            first--;
        drop_newer(walk, i, first);
        return true;
    }
    return false;
}

/* A pc in a register names the running function even after it has returned, though not its callers. */
static void keep_leaf_alone(struct runtime *runtime, struct vm_process *vm, const struct clues *clues)
{
    struct vm_walk *walk = &runtime->memory.walk;
    size_t cursor = 0;
    walk->count = 1;
    if (vm->info.layout.version == VM_LUA53 || !vm->instances.count)
        return;
    for (struct table_slot *slot; (slot = table_next(&vm->prototypes, &cursor));) {
        const struct prototype *prototype = table_pointer(slot->value);
        struct vm_entry entry = {0,
                                 prototype->address,
                                 prototype->identity,
                                 find_pc(clues, UW_LAST_PRESERVED - UW_FIRST_PRESERVED + 1, prototype),
                                 VM_LUA,
                                 VM_FRESH};
        if (entry.pc != VM_NO_PC && vm_memory_prototype(&runtime->memory, &entry)) {
            walk->entries[1] = (struct vm_entry){.value = vm->instances.items[0]->global, .kind = VM_SECTION};
            walk->entries[2] = entry;
            walk->entries[3] = (struct vm_entry){.kind = VM_MOVED};
            walk->count = 4;
            return;
        }
    }
}

size_t late_read(struct runtime *runtime, struct process *process, const struct late_sample *sample)
{
    struct vm_process *vm = process->runtime;
    struct code_range code = {vm->info.interpreter, vm->info.interpreter_size};
    __u64 windows[VM_MAX_WINDOWS];
    size_t count = 0, innermost = 0;
    for (size_t i = 0; i < sample->count && count < VM_MAX_WINDOWS; i++) {
        innermost = count ? innermost : i;
        if (range_has(code, sample->frames[i]))
            windows[count++] = sample->stack_pointers[i];
    }
    if (!count)
        return 0;
    vm_memory_use(&runtime->memory, process->pid, &vm->info);
    vm_memory_walk(&runtime->memory, sample->regs, sample->stack, windows, count, 0);
    struct clues clues = {.count = 0};
    gather_clues(&clues, sample, innermost);
    if (!keep_confirmed(runtime, process, sample, &clues, innermost) ||
        count_activations(&runtime->memory.walk) < count) {
        /* Deeper down, the registers may hold anything. */
        if (innermost == 0)
            keep_leaf_alone(runtime, vm, &clues);
        else
            runtime->memory.walk.count = 1;
    }
    return runtime->memory.walk.count;
}
