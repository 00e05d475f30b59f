#include "sampler/inspect/still.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"

#define POLL_US 20
#define LONGEST_WAIT_NS (200 * NS_PER_MS) /* for a thread to stop: it may be waiting for a disk */
#define LONGEST_RELAY_NS (2 * NS_PER_SECOND)
#define ROUNDS 4 /* each stop may wake another thread */

/* A thread that has run and sleeps again has left a CPU once more. */
static bool differs(const struct task_status *before, const struct task_status *now)
{
    return now->state == 'R' || now->voluntary != before->voluntary ||
           now->involuntary != before->involuntary;
}

bool still_has_moved(struct still_thread *thread)
{
    struct task_status now;
    return !task_read_status(&thread->files, &now) || differs(&thread->status, &now);
}

static bool is_ours(const struct still *still, struct still_thread *thread)
{
    struct task_stat stat;
    return still->pid == still->host->pid && task_read_stat(&thread->files, &stat) &&
           strcmp(stat.comm, OWN_THREAD_NAME) == 0;
}

static bool add_new_threads(struct still *still)
{
    char path[64];
    int_list tids = {0};
    size_t before = still->threads.count;
    snprintf(path, sizeof path, "/proc/%d/task", still->pid);
    file_list_ids(path, &tids);
    for (size_t i = 0; i < tids.count; i++) {
        struct still_thread thread = {task_files_of(still->pid, tids.items[i]), .is_restless = before,
                                      .state = STOP_OVER};
        if (!table_get(&still->by_tid, (uint64_t)tids.items[i]) &&
            table_put(&still->by_tid, (uint64_t)tids.items[i], 1) && !is_ours(still, &thread) &&
            task_read_status(&thread.files, &thread.status))
            (void)vector_push(&still->threads, thread);
    }
    free(tids.items);
    return still->threads.count > before;
}

bool still_survey(struct still *still)
{
    bool has_moved = add_new_threads(still);
    for (size_t i = 0; i < still->threads.count; i++) {
        struct still_thread *thread = &still->threads.items[i];
        struct task_status before = thread->status;
        if (thread->is_gone || thread->state == STOP_HELD)
            continue;
        thread->is_gone = !task_read_status(&thread->files, &thread->status) || thread->status.state == 'Z' ||
                          thread->status.state == 'X';
        bool has_run = thread->is_gone ? before.state != 'Z' : differs(&before, &thread->status);
        thread->is_restless |= has_run;
        has_moved |= has_run;
    }
    return has_moved;
}

bool still_is_harmless(struct still_thread *thread)
{
    struct task_call call;
    if (thread->status.state != 'S' || !task_read_call(&thread->files, &call))
        return false;
    switch (call.number) {
#ifdef SYS_poll
    case SYS_poll:
    case SYS_select:
    case SYS_pause:
#endif
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_rt_sigsuspend:
        return true;
    default:
        return false;
    }
}

/* A stop would end it early, and the other side may never take the rest. */
static bool is_in_transfer(struct still_thread *thread)
{
    struct task_call call;
    if (!task_read_call(&thread->files, &call))
        return false;
    switch (call.number) {
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
        return true;
    case SYS_recvfrom:
        return call.arguments[3] & MSG_WAITALL;
    case SYS_recvmsg:
        return call.arguments[2] & MSG_WAITALL;
    default:
        return false;
    }
}

/* Its call is repaired at once, so that it is sound whenever we may be killed. */
static void poll_stop(struct still_thread *thread)
{
    struct reader reader = {.pid = thread->stop.tid, .thread = -1};
    if (thread->state == STOP_AWAITED && (thread->state = stop_poll(&thread->stop)) == STOP_HELD)
        thread->is_relaying = repair_call(&thread->stop, &reader, &thread->relay) == REPAIR_CUT_SHORT;
}

static void await_stops(struct still *still)
{
    uint64_t began = clock_ns(CLOCK_MONOTONIC);
    for (bool is_awaited = true; is_awaited && clock_ns(CLOCK_MONOTONIC) - began < LONGEST_WAIT_NS;) {
        is_awaited = false;
        for (size_t i = 0; i < still->threads.count; i++) {
            poll_stop(&still->threads.items[i]);
            is_awaited |= still->threads.items[i].state == STOP_AWAITED;
        }
        if (is_awaited)
            usleep(POLL_US);
    }
}

/* True if it has asked for any. */
static bool request_stops(struct still *still)
{
    bool has_asked = false;
    for (size_t i = 0; i < still->threads.count; i++) {
        struct still_thread *thread = &still->threads.items[i];
        if (!thread->is_restless || thread->is_gone || thread->state != STOP_OVER ||
            !strchr("RSD", thread->status.state) || is_in_transfer(thread))
            continue;
        if (!still->since)
            host_set_alarm(still->host, getpgid(still->pid));
        thread->stop = (struct stop){
            .pid = still->pid, .tid = thread->files.tid, .is_reaped_by_us = still->is_our_child};
        if (stop_request(&thread->stop))
            continue;
        thread->state = STOP_AWAITED;
        still->since = still->since ? still->since : clock_ns(CLOCK_MONOTONIC);
        has_asked = true;
    }
    return has_asked;
}

void still_hold(struct still *still)
{
    still_survey(still);
    for (int round = 0; round < ROUNDS && request_stops(still); round++) {
        await_stops(still);
        still_survey(still);
    }
}

/* True once it may be let go. */
static bool finish_transfer(struct still *still, struct still_thread *thread, bool is_late)
{
    enum relay_state state = relay_continue(&thread->relay, &thread->stop);
    if (state == RELAY_WAITS && !is_late)
        return false;
    still->cut_short += state != RELAY_OVER;
    thread->is_relaying = false;
    file_close(&thread->relay.fd);
    return true;
}

void still_release(struct still *still)
{
    uint64_t began = clock_ns(CLOCK_MONOTONIC);
    for (bool is_left = still->since; is_left;) {
        bool is_late = clock_ns(CLOCK_MONOTONIC) - began > LONGEST_RELAY_NS;
        is_left = false;
        for (size_t i = 0; i < still->threads.count; i++) {
            struct still_thread *thread = &still->threads.items[i];
            poll_stop(thread);
            if (thread->state == STOP_HELD &&
                (!thread->is_relaying || finish_transfer(still, thread, is_late)))
                thread->state = stop_release(&thread->stop);
            /* The kernel lets go of one that never stops when the tracing thread ends. */
            is_left |= thread->state != STOP_OVER && !is_late;
        }
        if (still->since) {
            still->stops++;
            still->stopped_ns += clock_ns(CLOCK_MONOTONIC) - still->since;
            still->since = 0;
        }
        if (is_left)
            usleep(10 * POLL_US);
    }
    host_clear_alarm(still->host);
}

void still_free(struct still *still)
{
    free(still->threads.items);
    table_clear(&still->by_tid);
}
