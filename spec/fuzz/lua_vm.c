/* A VM's memory: its first byte picks the version, and its first words are the registers and the C stack. */
#include "lua_vm.h"
#include "input.h"

#include "runtime/heap/heap.h"
#include "runtime/lua/layouts.h"
#include "runtime/lua_common/common.h"
#include "runtime/luajit/trace.h"
#include "runtime/vms.h"

extern const struct runtime lua_runtime, luajit_runtime;

/* Words that are small are made to point into the input. */
static void relocate(uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t place = words[i] >> 16;
        if (place == 1 || place == 2)
            words[i] = (place == 1 ? BASE : STACK) + (words[i] & 0xfff8);
    }
}

static void name_all(struct common_workspace *workspace, struct vm *vm)
{
    struct vm_memory *memory = &workspace->memory;
    struct vm_walk *walk = malloc(sizeof *walk);
    *walk = memory->walk;
    /* Whatever the walk found, the start of the memory is also tried as a prototype. */
    for (uint64_t at = STACK_SIZE; at < STACK_SIZE + 256 && walk->count + 2 < VM_MAX_ENTRIES; at += 128) {
        struct vm_entry entry = {
            .value = BASE + at, .body = BASE + at, .pc = (__u32)(at / 128), .kind = VM_LUA};
        vm_memory_prototype(memory, &entry);
        entry.identity = memory->walk.identity;
        if (at == STACK_SIZE)
            walk->entries[walk->count++] = (struct vm_entry){.value = BASE, .kind = VM_COROUTINE};
        walk->entries[walk->count++] = entry;
    }
    struct vm_section section = {(const __u64 *)walk->entries, walk->count * sizeof(struct vm_entry) / 8};
    struct weaving *weaving = calloc(1, sizeof *weaving);
    struct functions functions = {0};
    weave_begin(weaving, &functions, (struct native_stack){0});
    weaving->frame_kind = "lua";
    vm->file->runtime->name(workspace, vm, section, weaving);
    if (workspace->chain.count >= walk->count)
        abort();
    functions_free(&functions);
    free(weaving);
    free(walk);
}

/* What would be read from LuaJIT's code is as in Debian's. */
static struct vm_layout layout_of(unsigned kind)
{
    static const enum vm_version versions[] = {VM_LUA51, VM_LUA52, VM_LUA53, VM_LUA54, VM_LUA55};
    if (kind < KIND_LUAJIT)
        return puc_latest_layout(versions[kind]);
    struct vm_layout layout = luajit_layout(kind != KIND_LUAJIT);
    layout.string = (__typeof__(layout.string)){.length = 20, .hash = 16, .text = 24};
    layout.jit.previous = 32;
    layout.jit.activity = 184;
    layout.jit.running = 368;
    layout.jit.trace_base = 376;
    layout.jit.in_c = -2;
    return layout;
}

/* Whatever has the tag of one is taken for a trace. */
static void read_traces(struct vm_memory *memory, struct vm *vm, const uint64_t *words, size_t size)
{
    enum { MOST_TRACES = 8 };
    for (size_t at = STACK_SIZE, count = 0; at + UINT8_MAX + 8 < size && count < MOST_TRACES; at += 16) {
        const uint8_t *header = (const uint8_t *)words + at;
        if (header[memory->walk.info.layout.tag] != JIT_TRACE)
            continue;
        struct tracing tracing = {NULL, vm, memory, NULL};
        tracing.trace = trace_read(tracing, header, &(struct vm_entry){0});
        for (size_t i = 0; tracing.trace && i < tracing.trace->stretches.count && i < 64; i++)
            origins_resolve(&tracing, i);
        count += tracing.trace != NULL;
        trace_free(tracing.trace);
    }
}

static void check_section(void *context, struct vm_section section)
{
    (void)context;
    if (section.count > MAX_SECTION_WORDS)
        abort();
}

/* The seeds have the main coroutine in their second word. A walk must end by itself, with no deadline. */
static void walk_heap(const struct vm *vm, const uint8_t *bytes, size_t size, uint64_t heap)
{
    static struct pages pages;
    size_t padded = size + PAGE_BYTES - size % PAGE_BYTES;
    struct saved_part image = {BASE, padded, memcpy(calloc(1, padded), bytes, size)};
    struct reader reader = {.parts = &image, .part_count = 1};
    struct heap_kind kind = {vm->file->runtime->heaps, vm->settings};
    struct graph graph = {.pages = &pages, .deadline = UINT64_MAX};
    struct paths paths = {0};
    address_list found = {0};
    pages.source = &reader;
    pages_forget(&pages);
    kind.reading->find(&kind, &pages, BASE, (const void *)image.bytes, padded / 8, &found);
    if (kind.reading->size(&kind, &pages, heap) < 4 * padded)
        kind.reading->walk(&(struct heap_walk){&kind, heap, &graph, &paths, .found = check_section,
                                               .stacks = &(address_ranges){0}});
    pages.source = NULL;
    graph_free(&graph);
    paths_clear(&paths);
    free(found.items);
    free((void *)image.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < STACK_SIZE)
        return 0;
    uint64_t *words = memcpy(malloc(size), data, size);
    relocate(words, size / 8);
    struct saved_part image = {BASE, size, (const uint8_t *)words};
    struct stack_copy stack = {.parts = {{STACK, STACK_SIZE, image.bytes}}, .count = 1};
    __u64 regs[UW_REGISTERS] = {0};
    memcpy(regs, words, sizeof(__u64[UW_LAST_PRESERVED + 1]));
    regs[UW_SP] = STACK;
    regs[UW_PC] = data[1];

    bool is_jit = data[0] % KINDS >= KIND_LUAJIT;
    const struct runtime *runtime = is_jit ? &luajit_runtime : &lua_runtime;
    struct vm_code code = {.file.runtime = runtime, .layout = layout_of(data[0] % KINDS)};
    memcpy(code.ir_roles, luajit_roles()->ir, MAX_ROLES);
    struct process_vms all = {.count = 1};
    struct process process = {.reader = {.parts = &image, .part_count = 1}, .vms = &all};
    struct vm *vm = all.vms;
    *vm = (struct vm){&code.file, &process, .place.interpreter_size = 128};
    struct common_workspace *workspace = calloc(1, runtime->workspace_size);
    if (!runtime->attach(vm))
        abort();
    runtime->walk(workspace, &vm->place, &vm->settings,
                  &(struct thread_view){.reader = &process.reader, .regs = regs, .stack = &stack});
    code.dialect = workspace->memory.dialect;
    name_all(workspace, vm);
    if (is_jit)
        read_traces(&workspace->memory, vm, words, size);
    walk_heap(vm, image.bytes, size, words[1]);
    runtime->detach(vm);
    free(workspace);
    free(words);
    return 0;
}
