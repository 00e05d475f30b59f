/*
 * Samples threads with neither perf events nor BPF. On each tick it looks in /proc, and stops those that are
 * on a CPU. It is the ptrace back end, and a helper to the perf back end. Every call is made under the
 * session's lock.
 */
#pragma once

#include "sampler/backend.h"
#include "sampler/ptrace/employer.h"

struct tracer;

/* `employer` may be NULL. */
struct tracer *tracer_open(struct session_parts *parts, const struct tracer_employer *employer,
                           struct error *error);
/* Takes NULL too. The drain thread has ended. */
void tracer_close(struct tracer *tracer);

/* A helper only notes the subject. */
int tracer_add(struct tracer *tracer, const struct subject *subject, struct error *error);
/* Of a helper: samples a thread for as long as its process has a VM. Returns since when; 0 if it cannot. */
uint64_t tracer_adopt(struct tracer *tracer, pid_t pid, pid_t tid);

/* These do as a back end's. */
void tracer_enable(struct tracer *tracer, bool enabled);
void tracer_follow_rate(struct tracer *tracer);
bool tracer_tick(struct tracer *tracer, bool is_last);
void tracer_read(struct tracer *tracer);
void tracer_maintain(struct tracer *tracer);
void tracer_survey(struct tracer *tracer);
void tracer_count(struct tracer *tracer, struct session_counts *counts);
/* Tells it that a process's VMs have changed. */
void tracer_describe(struct tracer *tracer, const struct process *process);
