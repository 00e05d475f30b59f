/*
 * Compiles a Lua's walk for user space, as bpf/runtime/lua_common/program.h does for the kernel. The file
 * that includes this has defined VM_IS_JIT, and goes on to include its walk.
 */
#pragma once

#include "runtime/lua_common/memory.h"

/* A running coroutine's objects stay mapped. What a mere guess points to may be unmapped by another thread.
 */
static int vm_read(struct vm_walk *walk, void *into, size_t size, uint64_t address)
{
    struct vm_memory *memory = (struct vm_memory *)walk;
    return !(walk->state && read_own(memory->reader->own_heap, address, into, size)) &&
           !vm_memory_read(memory, into, size, address);
}

/* What the copy lacks reads as zeros. */
static int vm_read_stack(struct vm_walk *walk, void *into, size_t size, uint64_t address)
{
    struct vm_memory *memory = (struct vm_memory *)walk;
    size_t missing = 0;
    if (!memory->stack)
        return !read_own(memory->reader->own_stack, address, into, size) &&
               vm_read(walk, into, size, address);
    memset(into, 0, size);
    for (size_t at = 0; at < size; at += 8)
        missing += stack_copy_read(memory->stack, address + at, (uint8_t *)into + at) ? 8 : 0;
    return missing == size;
}

#define VM_FUNCTION static
#include "bpf/runtime/lua_common/search.h"

static void walk_thread(struct vm_memory *memory, const struct thread_view *thread)
{
    struct vm_walk *walk = &memory->walk;
    const __u64 *sp = thread->stack_pointers;
    memory->stack = thread->stack;
    vm_begin(walk, thread->regs, 0);
    for (size_t i = 0; i < thread->count; i++) {
        if (thread->frames[i] - walk->info.interpreter < walk->info.interpreter_size)
            vm_add_frame(walk, sp[i], i + 1 < thread->count ? sp[i + 1] : 0);
    }
    if (!thread->count || thread->is_cut)
        vm_add_rest(walk, thread->count ? sp[thread->count - 1] : thread->regs[UW_SP]);
    for (int i = 0; i < VM_MAX_STEPS && !vm_step(walk); i++)
        continue;
}
