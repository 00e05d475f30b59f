#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "sampler/ptrace/parts.h"

/* To sleep instead would add our own waking to each stop. */
#define LONGEST_SPIN_NS (200 * 1000ULL)
#define SHORTEST_POLL_NS (50 * 1000ULL)
#define LONGEST_POLL_NS NS_PER_MS
#define LONGEST_WAIT_APART_NS (50 * NS_PER_MS)
#define MOST_CAUTION 64

static void release(struct tracer *tracer, struct hold *hold)
{
    if (hold->is_relaying &&
        hold->relay.fd >= 0) /* a socket's is the target's own, and stays watched if closed */
        epoll_ctl(tracer->parts->epoll, EPOLL_CTL_DEL, hold->relay.fd, NULL);
    if (hold->is_relaying)
        file_close(&hold->relay.fd);
    hold->is_relaying = false;
    seat_nudge(tracer, true);
    hold->state = stop_release(&hold->stop);
    uint64_t lasted = clock_ns(CLOCK_MONOTONIC) - hold->since;
    if (lasted > tracer->longest_stop && lasted < NS_PER_MS)
        tracer->longest_stop = lasted;
}

static void give_up_relay(struct tracer *tracer, struct hold *hold)
{
    struct tracee *tracee = family_find(tracer, hold->stop.tid);
    tracer->parts->drain.counts.cut_short++;
    if (tracee)
        tracee->caution = fmin(4 * tracee->caution, MOST_CAUTION);
    release(tracer, hold);
}

static void go_on_relaying(struct tracer *tracer, struct hold *hold)
{
    enum relay_state state = relay_continue(&hold->relay, &hold->stop);
    if (state == RELAY_FAILED)
        give_up_relay(tracer, hold);
    else if (state == RELAY_OVER)
        release(tracer, hold);
}

static void serve(struct tracer *tracer, struct hold *hold)
{
    struct tracee *tracee = family_find(tracer, hold->stop.tid);
    struct reader reader = {.pid = hold->stop.tid, .thread = -1};
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    enum repair repair = repair_call(&hold->stop, &reader, &hold->relay);
    uint64_t repaired = clock_ns(CLOCK_MONOTONIC);
    if (tracee && tracer->enabled) {
        tracee->debt += repair == REPAIR_IN_STEAD ? (int64_t)(repaired - start) : 0;
        tracee->caution = fmax(0.9 * tracee->caution, 1);
        if (registers_are_new(&hold->stop.registers))
            space_read(tracer, tracee);
        samples_take(tracer, tracee, hold->stop.registers.all, UW_ALL);
        hold->has_sample = true;
    }
    tracer->parts->drain.counts.stops++;
    tracer->parts->drain.counts.stopped_ns += clock_ns(CLOCK_MONOTONIC) - start;
    if (repair != REPAIR_CUT_SHORT) {
        release(tracer, hold);
        return;
    }
    hold->is_relaying = true;
    hold->state = STOP_AWAITED;
    epoll_ctl(tracer->parts->epoll, EPOLL_CTL_ADD, hold->relay.fd,
              &(struct epoll_event){.events = EPOLLOUT, .data.u32 = WAKE_FOR_TICK});
    go_on_relaying(tracer, hold);
}

static void poll_once(struct tracer *tracer, struct hold *hold)
{
    if (hold->is_relaying)
        go_on_relaying(tracer, hold);
    else if ((hold->state = stop_poll(&hold->stop)) == STOP_HELD)
        serve(tracer, hold);
}

static void stop_and_serve(struct tracer *tracer, struct hold *hold, bool heeds_sigchld)
{
    hold->refusal = stop_request(&hold->stop);
    hold->state = hold->refusal ? STOP_OVER : STOP_AWAITED;
    hold->since = clock_ns(CLOCK_MONOTONIC);
    while (hold->state == STOP_AWAITED && !hold->is_relaying &&
           clock_ns(CLOCK_MONOTONIC) - hold->since < LONGEST_SPIN_NS) {
        if (hold->is_on_our_cpu)
            host_await_stop(heeds_sigchld, stop_has_come, &hold->stop, LONGEST_SPIN_NS);
        poll_once(tracer, hold);
    }
}

struct errand {
    struct tracer *tracer;
    struct hold *hold;
};

static int run_errand(void *argument)
{
    const struct errand *errand = argument;
    struct hold *hold = errand->hold;
    stop_and_serve(errand->tracer, hold, false);
    while (hold->state == STOP_AWAITED && clock_ns(CLOCK_MONOTONIC) - hold->since < LONGEST_WAIT_APART_NS) {
        nanosleep(&(struct timespec){.tv_nsec = SHORTEST_POLL_NS}, NULL);
        poll_once(errand->tracer, hold);
    }
    if (hold->is_relaying)
        give_up_relay(errand->tracer, hold);
    hold->state = STOP_OVER; /* by our exit, if not before */
    errand->tracer->parts->drain.counts.drain_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return 0;
}

/* Any thread of our process that waits for a child would take the child's stop for its end. */
static void stop_somehow(struct tracer *tracer, struct traced *traced, struct hold *hold)
{
    bool is_hosts_child = traced->parent == tracer->host.pid && traced->origin != ORIGIN_LAUNCHED;
    bool is_needed = is_hosts_child && traced->origin == ORIGIN_FOLLOWED;
    if (is_needed || ((is_hosts_child || tracer->is_apart) && !traced->is_out_of_reach_apart)) {
        if (!host_run_apart(&tracer->host, run_errand, &(struct errand){tracer, hold}))
            hold->refusal = EPERM;
        if (hold->refusal != EPERM || is_needed)
            return;
        traced->is_out_of_reach_apart = traced->refusals > 0; /* as Yama has it */
        if (!traced->is_out_of_reach_apart)
            return;
    }
    hold->stop.is_reaped_by_us = traced->parent == tracer->host.pid;
    stop_and_serve(tracer, hold, tracer->is_apart);
}

static void deliver(struct tracer *tracer, struct hold *hold)
{
    struct tracee *tracee = family_find(tracer, hold->stop.tid);
    struct raw_sample *sample = &tracer->capture.sample;
    if (!hold->has_sample || !tracee)
        return;
    hold->has_sample = false;
    tracee->traced->refusals = 0;
    seat_note_stop(tracee, sample->head.in_kernel, hold->is_on_our_cpu);
    if (!space_confirm(tracer, tracee))
        return;
    sample->head.weight = hold->weight;
    sample->head.cpu = tracee->stat.cpu;
    samples_deliver_running(tracer, tracee, sample);
}

/* It has let go of its memory, and will never stop. */
static void deliver_exiting(struct tracer *tracer, struct tracee *tracee, uint64_t weight)
{
    struct raw_sample *sample = &tracer->capture.sample;
    capture_registers(sample, (__u64[UW_REGISTERS]){0}, UW_ALL);
    sample->head = (struct sample_record){RECORD_SAMPLE,    SOURCE_EVENT,
                                          STATUS_COMPLETE,  .time = clock_ns(CLOCK_MONOTONIC),
                                          .weight = weight, .cpu = tracee->stat.cpu,
                                          .in_kernel = 1};
    samples_deliver_running(tracer, tracee, sample);
}

void running_sample(struct tracer *tracer, struct tracee *tracee, uint64_t weight, bool is_on_our_cpu)
{
    struct traced *traced = tracee->traced;
    struct hold hold = {.stop = {.pid = traced->pid, .tid = tracee->files.tid},
                        .weight = weight,
                        .is_on_our_cpu = is_on_our_cpu};
    if (!tracee->status.code_size) {
        deliver_exiting(tracer, tracee, weight);
        return;
    }
    /* An exec waits for us to pass on the exits of its other threads, and a seizure would wait for the exec.
     */
    if (traced->is_being_stopped || !vector_reserve(&tracer->holds, tracer->holds.count + 1))
        return;
    host_set_alarm(&tracer->host, traced->group);
    stop_somehow(tracer, traced, &hold);
    if (hold.refusal == EPERM)
        samples_note_refusal(tracer, tracee);
    if (hold.state == STOP_AWAITED && !hold.refusal) {
        traced->is_being_stopped = true;
        tracer->holds.items[tracer->holds.count] = hold;
        tracer->holds.items[tracer->holds.count++].has_sample = false;
    } else if (!tracer->holds.count) {
        host_clear_alarm(&tracer->host);
    }
    deliver(tracer, &hold);
}

/* A main thread that has exited says so only with the last of the others. */
static bool holds_up_others(const struct tracer *tracer, const struct hold *hold)
{
    const struct tracee *tracee = family_find(tracer, hold->stop.tid);
    return hold->state == STOP_AWAITED &&
           !(hold->stop.tid == hold->stop.pid && tracee && tracee->status.state == 'Z');
}

uint64_t running_poll(struct tracer *tracer)
{
    uint64_t next = 0;
    for (size_t i = tracer->holds.count; i-- > 0;) {
        struct hold *hold = &tracer->holds.items[i];
        struct traced *traced = table_pointer(table_get(&tracer->processes, (uint64_t)hold->stop.pid));
        bool held_up = !hold->is_dormant;
        host_set_alarm(&tracer->host, traced ? traced->group : -1);
        poll_once(tracer, hold);
        hold->is_dormant |= !holds_up_others(tracer, hold);
        if (traced && held_up)
            traced->is_being_stopped = !hold->is_dormant;
        deliver(tracer, hold);
        uint64_t now = clock_ns(CLOCK_MONOTONIC), delay = (now - hold->since) / 8;
        delay = delay < SHORTEST_POLL_NS  ? SHORTEST_POLL_NS
                : delay > LONGEST_POLL_NS ? LONGEST_POLL_NS
                                          : delay;
        if (hold->state == STOP_OVER)
            *hold = tracer->holds.items[--tracer->holds.count];
        else if (!next || now + delay < next)
            next = now + delay;
    }
    if (!next)
        host_clear_alarm(&tracer->host);
    return next;
}

void running_free(struct tracer *tracer)
{
    for (size_t i = 0; i < tracer->holds.count; i++) {
        if (tracer->holds.items[i].is_relaying)
            file_close(&tracer->holds.items[i].relay.fd);
    }
    free(tracer->holds.items);
}
