#include "runtime/own_walk.h"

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
#include "runtime/sections.h"

#define WALK_SIGNAL SIGURG
#define MAX_LISTENERS 64
#define START_BRK_FIELD 47
#define RING_WORDS (1 << 17)
#define STACK_SLACK 4096ULL /* a walker may read whole blocks */
#define RING_WALKS 4096
#define LONGEST_DELAY_NS (NS_PER_SECOND / 10)

struct finished_walk {
    uint64_t time, pc, sp;
    uint64_t first, count; /* in the ring of words */
};

/* A copy, since the handler cannot look at what the drain thread changes. */
struct own_vm {
    const struct runtime *runtime;
    struct vm_place place;
    struct vm_settings settings;
    void *workspace;
};

struct own_walk {
    pid_t thread;
    struct listener *listener;
    struct own_vm vms[MAX_VMS];
    atomic_size_t vm_count;
    struct address_range stack;
    struct reader reader;
    /* The handler moves the heads, and the drain thread the tails. */
    _Atomic uint64_t head, tail, word_tail, latest;
    uint64_t word_head;
    struct finished_walk walks[RING_WALKS];
    __u64 words[RING_WORDS], made[MAX_RUNTIME_WORDS], taken[MAX_RUNTIME_WORDS];
};

/* A signal's handler belongs to the whole process, so this list of those who share it must too. */
static struct listener {
    atomic_int thread; /* 0 if it is free */
    atomic_bool is_walking;
    struct own_walk *own;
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

/* Returns how many words it has made. */
static size_t walk_vms(struct own_walk *own, const __u64 *regs)
{
    bool is_on_stack = regs[UW_SP] >= own->stack.start && regs[UW_SP] < own->stack.end;
    own->reader.own_stack =
        (struct address_range){regs[UW_SP] & ~(STACK_SLACK - 1), is_on_stack ? own->stack.end : 0};
    own->reader.own_heap.end = own->reader.own_heap.start ? (uintptr_t)sbrk(0) : 0;
    struct thread_view thread = {.reader = &own->reader, .regs = regs};
    size_t count = 0;
    for (const struct own_vm *vm = own->vms; vm < own->vms + own->vm_count; vm++)
        count = section_append(own->made, count, vm->place.number,
                               vm->runtime->walk(vm->workspace, &vm->place, &vm->settings, &thread));
    return count;
}

static void walk(struct own_walk *own, const ucontext_t *context)
{
    uint64_t time = clock_ns(CLOCK_MONOTONIC), head = own->head;
    __u64 regs[UW_REGISTERS] = {0};
    copy_registers(context, regs);
    if (own->vm_count && head - own->tail < RING_WALKS &&
        own->word_head - own->word_tail + MAX_RUNTIME_WORDS <= RING_WORDS) {
        size_t count = walk_vms(own, regs);
        own->walks[head % RING_WALKS] =
            (struct finished_walk){time, regs[UW_PC], regs[UW_SP], own->word_head, count};
        for (size_t i = 0; i < count; i++)
            own->words[own->word_head++ % RING_WORDS] = own->made[i];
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

struct own_walk *own_walk_open(void)
{
    struct own_walk *own = calloc(1, sizeof *own);
    if (!own)
        return NULL;
    own->thread = gettid();
    own->reader =
        (struct reader){.pid = own->thread, .thread = -1}; /* a signal handler cannot look for another */
    own->stack = own_stack();
    own->reader.own_heap.start = heap_start();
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

void own_walk_close(struct own_walk *own)
{
    if (!own)
        return;
    pthread_mutex_lock(&listeners_lock);
    own->listener->thread = 0;
    while (own->listener->is_walking)
        sched_yield();
    return_signal();
    pthread_mutex_unlock(&listeners_lock);
    for (size_t i = 0; i < own->vm_count; i++)
        free(own->vms[i].workspace);
    free(own);
}

pid_t own_walk_thread(const struct own_walk *own)
{
    return own->thread;
}

bool own_walk_listen(const struct own_walk *own, int event)
{
    return fcntl(event, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, own->thread}) == 0 &&
           fcntl(event, F_SETSIG, WALK_SIGNAL) == 0 && fcntl(event, F_SETFL, O_ASYNC) == 0;
}

void own_walk_describe(struct own_walk *own, const struct process_vms *all)
{
    for (const struct vm *vm = all->vms; vm < all->vms + all->count; vm++) {
        size_t at = 0;
        while (at < own->vm_count && own->vms[at].place.number != vm->place.number)
            at++;
        const struct runtime *runtime = vm->file->runtime;
        void *workspace = at == own->vm_count && at < MAX_VMS ? calloc(1, runtime->workspace_size) : NULL;
        if (workspace) {
            own->vms[at] = (struct own_vm){runtime, vm->place, vm->settings, workspace};
            own->vm_count++;
        }
    }
}

uint64_t own_walk_horizon(const struct own_walk *own, uint64_t now)
{
    uint64_t latest = own->latest;
    if (gettid() == own->thread || latest > now)
        return now;
    return now - latest < LONGEST_DELAY_NS ? latest : now - LONGEST_DELAY_NS;
}

const __u64 *own_walk_take(struct own_walk *own, uint64_t time, const __u64 *regs, size_t *count)
{
    for (; own->tail != own->head; own->tail++) {
        const struct finished_walk *walk = &own->walks[own->tail % RING_WALKS];
        if (walk->time < time) {
            own->word_tail = walk->first + walk->count;
            continue;
        }
        if (walk->pc != regs[UW_PC] || walk->sp != regs[UW_SP])
            return NULL;
        for (size_t i = 0; i < walk->count; i++)
            own->taken[i] = own->words[(walk->first + i) % RING_WORDS];
        *count = walk->count;
        return own->taken;
    }
    return NULL;
}
