#include "sampler/ptrace/own_clock.h"

#include <sched.h>
#include <stdlib.h>

#include "base/borrowed_signal.h"
#include "base/clock.h"
#include "base/hash.h"
#include "sampler/ptrace/capture.h"

#define RING_SAMPLES 64
/* As the kernel numbers the clock of a thread's CPU time. */
#define CLOCK_OF_THREAD(tid) ((clockid_t)(~(unsigned)(tid) << 3 | 6))

struct own_clock {
    /* Walks that take longer than a tick would leave the thread no time, so it gets as much between them. */
    uint64_t rests_until, owed; /* of its CPU time; and the weight that the next sample takes over */
    struct listener *listener;
    timer_t timer;
    bool has_timer;
    struct own_vms vms;
    _Atomic uint64_t period, head, tail, lost;
    struct own_sample ring[RING_SAMPLES];
};

static void copy_stack(struct own_clock *clock, struct own_sample *sample)
{
    uint64_t sp = sample->regs[UW_SP], start = capture_start(sp), size = OWN_STACK_BYTES;
    struct address_range stack = clock->vms.stack;
    if (sp >= stack.start && sp < stack.end && stack.end - start < size)
        size = stack.end - start;
    ssize_t got = reader_read(&clock->vms.reader, start, sample->bytes, size);
    if (got < 0 && read_own(stack, start, sample->bytes, size)) /* seccomp may deny that call with ptrace */
        got = (ssize_t)size;
    sample->stack = (struct stack_part){start, got > 0 ? (uint64_t)got : 0, sample->bytes};
}

static void take_sample(void *context, const siginfo_t *info, const ucontext_t *interrupted)
{
    struct own_clock *clock = context;
    uint64_t head = clock->head;
    if (info->si_code != SI_TIMER || info->si_value.sival_ptr != clock)
        return;
    if (head - clock->tail == RING_SAMPLES) {
        clock->lost++;
        return;
    }
    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    clock->owed += clock->period * (1 + (uint64_t)info->si_overrun);
    if (start < clock->rests_until)
        return;
    struct own_sample *sample = &clock->ring[head % RING_SAMPLES];
    sample->time = clock_ns(CLOCK_MONOTONIC);
    sample->weight = clock->owed;
    clock->owed = 0;
    sample->cpu = (uint16_t)sched_getcpu();
    interrupted_registers(interrupted, sample->regs);
    copy_stack(clock, sample);
    sample->word_count = own_vms_walk(&clock->vms, sample->regs, sample->words);
    clock->head = head + 1;
    clock->rests_until = 2 * clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
}

struct own_clock *own_clock_open(pid_t thread)
{
    struct own_clock *clock = calloc(1, sizeof *clock);
    if (!clock)
        return NULL;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = BORROWED_SIGNAL, .sigev_value.sival_ptr = clock};
    event._sigev_un._tid = thread;
    own_vms_init(&clock->vms, thread);
    clock->listener = listener_open(thread, take_sample, clock);
    clock->has_timer = clock->listener && timer_create(CLOCK_OF_THREAD(thread), &event, &clock->timer) == 0;
    if (clock->has_timer)
        return clock;
    own_clock_close(clock);
    return NULL;
}

static struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

void own_clock_set(struct own_clock *clock, uint64_t period_ns)
{
    /* A random start gives work that is shorter than a period its fair chance. */
    uint64_t first = period_ns ? 1 + hash_mix(0, clock_ns(CLOCK_MONOTONIC)) % period_ns : 0;
    if (period_ns)
        clock->period = period_ns;
    timer_settime(clock->timer, 0, &(struct itimerspec){timespec_of(period_ns), timespec_of(first)}, NULL);
}

void own_clock_describe(struct own_clock *clock, const struct process_vms *all)
{
    own_vms_describe(&clock->vms, all);
}

const struct own_sample *own_clock_peek(const struct own_clock *clock)
{
    return clock->tail == clock->head ? NULL : &clock->ring[clock->tail % RING_SAMPLES];
}

void own_clock_drop(struct own_clock *clock)
{
    clock->tail++;
}

uint64_t own_clock_take_lost(struct own_clock *clock)
{
    return atomic_exchange(&clock->lost, 0);
}

void own_clock_close(struct own_clock *clock)
{
    if (!clock)
        return;
    if (clock->has_timer)
        timer_delete(clock->timer);
    listener_close(clock->listener);
    own_vms_free(&clock->vms);
    free(clock);
}
