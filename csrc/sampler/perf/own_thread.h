/*
 * The perf back end's way to the VM frames of a thread that profiles itself. Its samples in user mode come
 * from events of their own, which signal it. The usual ones cannot: a child would inherit them and signal its
 * parent, and a sample in the kernel would interrupt a system call.
 */
#pragma once

#include "base/table.h"
#include "perf/events.h"
#include "runtime/own/walk.h"
#include "sampler/sample.h"

/* Zeroed, it does nothing. */
struct own_thread {
    struct own_walk *walk;
    struct event_set events;
    struct table ids;
};

/* For the calling thread, after the usual events. If that cannot be done, those serve alone. */
void own_thread_open(struct own_thread *own, const struct event_set *usual);
/* Follows a change of the usual events' rate. */
void own_thread_reopen(struct own_thread *own, const struct event_set *usual);
/* Gives a sample its sections, if it is the thread's. False if it is one that the other events stand in
 * for. */
bool own_thread_take(struct own_thread *own, uint64_t id, struct raw_sample *sample);
void own_thread_close(struct own_thread *own);
