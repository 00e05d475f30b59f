/* A VM's memory: its first byte picks the version, and its first words are the registers and the C stack. */
#include "lua_vm.h"
#include "input.h"

#include "runtime/chain.h"
#include "runtime/layouts.h"

/* Words that are small are made to point into the input. */
static void relocate(uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t place = words[i] >> 16;
        if (place == 1 || place == 2)
            words[i] = (place == 1 ? BASE : STACK) + (words[i] & 0xfff8);
    }
}

static void name_all(struct runtime *runtime, struct vm_process *vm)
{
    struct process process = {.pid = NO_SUCH_PID, .runtime = vm};
    struct chain *chain = malloc(sizeof *chain);
    struct vm_walk *walk = malloc(sizeof *walk);
    *walk = runtime->memory.walk;
    /* Whatever the walk found, the start of the memory is also tried as a prototype. */
    for (uint64_t at = STACK_SIZE; at < STACK_SIZE + 256 && walk->count + 2 < VM_MAX_ENTRIES; at += 128) {
        struct vm_entry entry = {
            .value = BASE + at, .body = BASE + at, .pc = (__u32)(at / 128), .kind = VM_LUA};
        vm_memory_prototype(&runtime->memory, &entry);
        entry.identity = runtime->memory.walk.identity;
        if (at == STACK_SIZE)
            walk->entries[walk->count++] = (struct vm_entry){.value = BASE, .kind = VM_SECTION};
        walk->entries[walk->count++] = entry;
    }
    chain_build(chain, runtime, &process, walk->entries, walk->count);
    if (chain->count >= walk->count)
        abort();
    free(chain);
    free(walk);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < STACK_SIZE)
        return 0;
    uint64_t *words = memcpy(malloc(size), data, size);
    relocate(words, size / 8);
    struct stack_part image = {BASE, size, (const uint8_t *)words};
    struct stack_copy stack = {.parts = {{STACK, STACK_SIZE, image.bytes}}, .count = 1};
    struct runtime *runtime = calloc(1, sizeof *runtime);
    struct vm_process *vm = calloc(1, sizeof *vm);
    __u64 regs[UW_REGISTERS] = {0};
    memcpy(regs, words, sizeof(__u64[UW_LAST_PRESERVED + 1]));
    regs[UW_SP] = STACK;
    regs[UW_PC] = data[1];
    vm->info = (struct vm_info){0, 128, *vm_layout_of(VM_LUA51 + data[0] % 4)};
    runtime->memory.image = &image;
    vm_memory_use(&runtime->memory, NULL, &vm->info);
    vm_memory_walk(&runtime->memory, &(struct walked_stack){.regs = regs, .stack = &stack});
    name_all(runtime, vm);
    vm_process_free(vm);
    runtime_free(runtime);
    free(runtime);
    free(words);
    return 0;
}
