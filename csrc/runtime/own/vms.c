#include "runtime/own/vms.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "runtime/sections.h"

#define START_BRK_FIELD 47
#define STACK_SLACK 4096ULL /* a walker may read whole blocks */

void interrupted_registers(const ucontext_t *context, __u64 regs[UW_REGISTERS])
{
#if defined(__x86_64__)
    const greg_t *saved = context->uc_mcontext.gregs;
#else
    const unsigned long long *saved = context->uc_mcontext.regs; /* which sp and pc follow */
#endif
    memset(regs, 0, UW_REGISTERS * sizeof *regs);
    for (int i = 0; i < UW_SIGNAL_COUNT; i++)
        memcpy(&regs[UW_SIGNAL_REGISTER(i)], (const char *)saved + 8L * i, sizeof *regs);
}

static struct address_range own_stack(void)
{
    pthread_attr_t attributes;
    void *start = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &start, &size);
        pthread_attr_destroy(&attributes);
    }
    return (struct address_range){(uintptr_t)start, (uintptr_t)start + size};
}

/* 0 if it is not known. */
static uint64_t heap_start(void)
{
    char *text = file_read_all("/proc/thread-self/stat", 4096, NULL), *at = text ? strrchr(text, ')') : NULL;
    for (int field = 2; at && field < START_BRK_FIELD; field++)
        at = strchr(at + 1, ' ');
    uint64_t start = at ? strtoull(at, NULL, 10) : 0;
    free(text);
    return start;
}

void own_vms_init(struct own_vms *own, pid_t thread)
{
    own->reader = (struct reader){.pid = thread, .thread = -1}; /* a signal handler cannot look for another */
    own->reader.own_heap.start = heap_start();
    if (thread == gettid())
        own->stack = own_stack();
}

void own_vms_describe(struct own_vms *own, const struct process_vms *all)
{
    for (const struct vm *vm = all->vms; vm < all->vms + all->count; vm++) {
        size_t at = 0;
        while (at < own->count && own->vms[at].place.number != vm->place.number)
            at++;
        const struct runtime *runtime = vm->file->runtime;
        void *workspace =
            runtime->walk && at == own->count && at < MAX_VMS ? calloc(1, runtime->workspace_size) : NULL;
        if (workspace) {
            own->vms[at] = (struct own_vm){runtime, vm->place, vm->settings, workspace};
            own->count++;
        }
    }
}

size_t own_vms_walk(struct own_vms *own, const __u64 *regs, __u64 words[MAX_RUNTIME_WORDS])
{
    bool is_on_stack = regs[UW_SP] >= own->stack.start && regs[UW_SP] < own->stack.end;
    own->reader.own_stack =
        (struct address_range){regs[UW_SP] & ~(STACK_SLACK - 1), is_on_stack ? own->stack.end : 0};
    own->reader.own_heap.end = own->reader.own_heap.start ? (uintptr_t)sbrk(0) : 0;
    struct thread_view thread = {.reader = &own->reader, .regs = regs};
    size_t count = 0;
    for (const struct own_vm *vm = own->vms; vm < own->vms + own->count; vm++)
        count = section_append(words, count, vm->place.number,
                               vm->runtime->walk(vm->workspace, &vm->place, &vm->settings, &thread));
    return count;
}

void own_vms_free(struct own_vms *own)
{
    for (size_t i = 0; i < own->count; i++)
        free(own->vms[i].workspace);
}
