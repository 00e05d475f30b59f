#include "runtime/own/walk.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/borrowed_signal.h"
#include "base/clock.h"
#include "runtime/own/vms.h"

#define RING_WORDS (1 << 17)
#define RING_WALKS 4096
#define LONGEST_DELAY_NS (NS_PER_SECOND / 10)

struct finished_walk {
    uint64_t time, pc, sp;
    uint64_t first, count; /* in the ring of words */
};

struct own_walk {
    pid_t thread;
    struct listener *listener;
    struct own_vms vms;
    /* The handler moves the heads, and the drain thread the tails. */
    _Atomic uint64_t head, tail, word_tail, latest;
    uint64_t word_head;
    uint64_t rests_until; /* walks that take longer than a period would else leave the script no time */
    struct finished_walk walks[RING_WALKS];
    __u64 words[RING_WORDS], made[MAX_RUNTIME_WORDS], taken[MAX_RUNTIME_WORDS];
};

static void walk(void *context, const siginfo_t *info, const ucontext_t *interrupted)
{
    (void)info;
    struct own_walk *own = context;
    uint64_t time = clock_ns(CLOCK_MONOTONIC), head = own->head;
    __u64 regs[UW_REGISTERS];
    interrupted_registers(interrupted, regs);
    if (own->vms.count && time >= own->rests_until && head - own->tail < RING_WALKS &&
        own->word_head - own->word_tail + MAX_RUNTIME_WORDS <= RING_WORDS) {
        uint64_t used = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        size_t count = own_vms_walk(&own->vms, regs, own->made);
        own->walks[head % RING_WALKS] =
            (struct finished_walk){time, regs[UW_PC], regs[UW_SP], own->word_head, count};
        for (size_t i = 0; i < count; i++)
            own->words[own->word_head++ % RING_WORDS] = own->made[i];
        own->head = head + 1;
        own->rests_until = clock_ns(CLOCK_MONOTONIC) + (clock_ns(CLOCK_THREAD_CPUTIME_ID) - used);
    }
    own->latest = time;
}

struct own_walk *own_walk_open(void)
{
    struct own_walk *own = calloc(1, sizeof *own);
    if (!own)
        return NULL;
    own->thread = gettid();
    own_vms_init(&own->vms, own->thread);
    if ((own->listener = listener_open(own->thread, walk, own)))
        return own;
    free(own);
    return NULL;
}

void own_walk_close(struct own_walk *own)
{
    if (!own)
        return;
    listener_close(own->listener);
    own_vms_free(&own->vms);
    free(own);
}

pid_t own_walk_thread(const struct own_walk *own)
{
    return own->thread;
}

bool own_walk_listen(const struct own_walk *own, int event)
{
    return fcntl(event, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, own->thread}) == 0 &&
           fcntl(event, F_SETSIG, BORROWED_SIGNAL) == 0 && fcntl(event, F_SETFL, O_ASYNC) == 0;
}

void own_walk_describe(struct own_walk *own, const struct process_vms *all)
{
    own_vms_describe(&own->vms, all);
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
