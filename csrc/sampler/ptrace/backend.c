/* Sampling where neither BPF nor perf events are allowed: all the work is the tracer's. */
#include <stdlib.h>

#include "sampler/ptrace/tracer.h"

struct ptrace_backend {
    struct backend backend;
    struct tracer *tracer;
};

static struct tracer *tracer_of(struct backend *backend)
{
    return ((struct ptrace_backend *)backend)->tracer;
}

static int add(struct backend *backend, const struct subject *subject, struct error *error)
{
    return tracer_add(tracer_of(backend), subject, error);
}

static int enable(struct backend *backend, bool enabled, struct error *error)
{
    (void)error;
    tracer_enable(tracer_of(backend), enabled);
    return 0;
}

static int set_rate(struct backend *backend, bool must_reopen, struct error *error)
{
    (void)must_reopen, (void)error;
    tracer_follow_rate(tracer_of(backend));
    return 0;
}

static uint64_t read_samples(struct backend *backend, uint64_t now)
{
    tracer_read(tracer_of(backend));
    return now;
}

static void maintain(struct backend *backend)
{
    tracer_maintain(tracer_of(backend));
}

static void count(struct backend *backend, struct session_counts *counts)
{
    tracer_count(tracer_of(backend), counts);
    counts->sees_kernel = true;
}

static void close_backend(struct backend *backend)
{
    tracer_close(tracer_of(backend));
    free(backend);
}

static void survey(struct backend *backend)
{
    tracer_survey(tracer_of(backend));
}

static bool tick(struct backend *backend, bool is_last)
{
    return tracer_tick(tracer_of(backend), is_last);
}

static void describe(void *context, struct process *process)
{
    tracer_describe(context, process);
}

int ptrace_backend_open(struct backend **backend, struct session_parts *parts, struct error *error)
{
    struct ptrace_backend *self = calloc(1, sizeof *self);
    if (!self)
        return error_no_memory(error);
    *backend = &self->backend;
    self->backend =
        (struct backend){add,   enable,        set_rate, read_samples, maintain,
                         count, close_backend, survey,   tick,         .events = {{.cpus = NULL}}};
    if (!(self->tracer = tracer_open(parts, NULL, error)))
        return -1;
    parts->drain.vms.changed = describe;
    parts->drain.vms.context = self->tracer;
    return 0;
}
