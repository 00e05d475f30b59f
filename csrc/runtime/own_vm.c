#include "runtime/own_vm.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define WALK_SIGNAL SIGURG
#define MAX_LISTENERS 64
#define START_BRK_FIELD 47
#define RING_ENTRIES (1 << 15)
#define RING_WALKS 4096
#define LONGEST_DELAY_NS (NS_PER_SECOND / 10)

struct finished_walk {
    uint64_t time, pc, sp;
    uint64_t first, count; /* in the ring of entries */
};

struct own_vm {
    pid_t thread;
    struct listener *listener;
    atomic_bool is_described;
    struct live_range stack;
    struct reader reader;
    struct vm_memory memory;
    /* The handler moves the heads, and the drain thread the tails. */
    _Atomic uint64_t head, tail, entry_tail, latest;
    uint64_t entry_head;
    struct finished_walk walks[RING_WALKS];
    struct vm_entry entries[RING_ENTRIES], taken[VM_MAX_ENTRIES];
};

/* A signal's handler belongs to the whole process, so this list of those who share it must too. */
static struct listener {
    atomic_int thread; /* 0 if it is free */
    atomic_bool is_walking;
    struct own_vm *own;
} listeners[MAX_LISTENERS];
static pthread_mutex_t listeners_lock = PTHREAD_MUTEX_INITIALIZER;

static void copy_registers(const ucontext_t *context, __u64 *regs)
{
#if defined(__x86_64__)
    const greg_t *saved = context->uc_mcontext.gregs;
#else
    const unsigned long long *saved = context->uc_mcontext.regs; /* which sp and pc follow */
#endif
    for (int i = 0; i < UW_SIGNAL_COUNT; i++)
        memcpy(&regs[UW_SIGNAL_REGISTER(i)], (const char *)saved + 8L * i, sizeof *regs);
}

static void walk(struct own_vm *own, const ucontext_t *context)
{
    const struct vm_walk *result = &own->memory.walk;
    uint64_t time = clock_ns(CLOCK_MONOTONIC), head = own->head;
    __u64 regs[UW_REGISTERS] = {0};
    copy_registers(context, regs);
    if (own->is_described && head - own->tail < RING_WALKS &&
        own->entry_head - own->entry_tail + VM_MAX_ENTRIES <= RING_ENTRIES) {
        bool is_on_stack = regs[UW_SP] >= own->stack.start && regs[UW_SP] < own->stack.end;
        own->memory.own_stack =
            (struct live_range){regs[UW_SP] & ~(VM_CHUNK - 1), is_on_stack ? own->stack.end : 0};
        own->memory.own_heap.end = own->memory.own_heap.start ? (uintptr_t)sbrk(0) : 0;
        vm_memory_walk(&own->memory, &(struct walked_stack){.regs = regs});
        own->walks[head % RING_WALKS] =
            (struct finished_walk){time, regs[UW_PC], regs[UW_SP], own->entry_head, result->count};
        for (size_t i = 0; i < result->count; i++)
            own->entries[own->entry_head++ % RING_ENTRIES] = result->entries[i];
        own->head = head + 1;
    }
    own->latest = time;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    int saved_errno = errno;
    pid_t thread = gettid();
    for (struct listener *listener = listeners; listener < listeners + MAX_LISTENERS; listener++) {
        if (listener->thread != thread)
            continue;
        listener->is_walking = true;
        if (listener->thread == thread) /* another thread may be closing it */
            walk(listener->own, context);
        listener->is_walking = false;
    }
    errno = saved_errno;
}

static bool borrow_signal(void)
{
    struct sigaction current, ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigset_t blocked;
    sigfillset(&ours.sa_mask);
    if (pthread_sigmask(SIG_BLOCK, NULL, &blocked) || sigismember(&blocked, WALK_SIGNAL) ||
        sigaction(WALK_SIGNAL, NULL, &current) < 0)
        return false;
    return current.sa_sigaction == on_signal ||
           (current.sa_handler == SIG_DFL && sigaction(WALK_SIGNAL, &ours, NULL) == 0);
}

static void return_signal(void)
{
    struct sigaction current;
    for (size_t i = 0; i < MAX_LISTENERS; i++) {
        if (listeners[i].thread)
            return;
    }
    if (sigaction(WALK_SIGNAL, NULL, &current) == 0 && current.sa_sigaction == on_signal)
        sigaction(WALK_SIGNAL, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

static struct live_range own_stack(void)
{
    pthread_attr_t attributes;
    void *start = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &start, &size);
        pthread_attr_destroy(&attributes);
    }
    return (struct live_range){(uintptr_t)start, (uintptr_t)start + size};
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

struct own_vm *own_vm_open(void)
{
    struct own_vm *own = calloc(1, sizeof *own);
    if (!own)
        return NULL;
    own->thread = gettid();
    own->reader = (struct reader){own->thread, -1}; /* a signal handler cannot look for another */
    own->stack = own_stack();
    own->memory.own_heap.start = heap_start();
    pthread_mutex_lock(&listeners_lock);
    struct listener *listener = listeners;
    while (listener < listeners + MAX_LISTENERS && listener->thread)
        listener++;
    if (listener < listeners + MAX_LISTENERS && borrow_signal()) {
        own->listener = listener;
        listener->own = own;
        listener->thread = own->thread;
    }
    pthread_mutex_unlock(&listeners_lock);
    if (own->listener)
        return own;
    free(own);
    return NULL;
}

void own_vm_close(struct own_vm *own)
{
    if (!own)
        return;
    pthread_mutex_lock(&listeners_lock);
    own->listener->thread = 0;
    while (own->listener->is_walking)
        sched_yield();
    return_signal();
    pthread_mutex_unlock(&listeners_lock);
    free(own);
}

pid_t own_vm_thread(const struct own_vm *own)
{
    return own->thread;
}

bool own_vm_listen(const struct own_vm *own, int event)
{
    return fcntl(event, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, own->thread}) == 0 &&
           fcntl(event, F_SETSIG, WALK_SIGNAL) == 0 && fcntl(event, F_SETFL, O_ASYNC) == 0;
}

void own_vm_describe(struct own_vm *own, const struct vm_info *info)
{
    if (own->is_described)
        return;
    vm_memory_use(&own->memory, &own->reader, info);
    own->is_described = true;
}

uint64_t own_vm_horizon(const struct own_vm *own, uint64_t now)
{
    uint64_t latest = own->latest;
    if (gettid() == own->thread || latest > now)
        return now;
    return now - latest < LONGEST_DELAY_NS ? latest : now - LONGEST_DELAY_NS;
}

const struct vm_entry *own_vm_take(struct own_vm *own, uint64_t time, const __u64 *regs, size_t *count)
{
    for (; own->tail != own->head; own->tail++) {
        const struct finished_walk *walk = &own->walks[own->tail % RING_WALKS];
        if (walk->time < time) {
            own->entry_tail = walk->first + walk->count;
            continue;
        }
        if (walk->pc != regs[UW_PC] || walk->sp != regs[UW_SP])
            return NULL;
        for (size_t i = 0; i < walk->count; i++)
            own->taken[i] = own->entries[(walk->first + i) % RING_ENTRIES];
        *count = walk->count;
        return own->taken;
    }
    return NULL;
}
