#include "sampler/perf/attributes.h"

#include <errno.h>

#include "perf/dither.h"
#include "perf/events.h"
#include "perf/open.h"
#include "sampler/sample.h"

#define LARGEST_COPY (60 << 10) /* a record's size has 16 bits */
#define SAMPLES_IN_RING 16

static bool can_open(struct perf_event_attr attr)
{
    int fd = perf_open(&attr, 0, -1, -1, 0);
    bool is_open = fd >= 0;
    file_close(&fd);
    return is_open;
}

/* Leaves out of `attr` what this kernel, or these privileges, do not allow. */
static int fit_to_machine(struct perf_event_attr *attr, bool user_stacks, struct error *error)
{
    struct perf_event_attr trial = event_dummy();
    trial.read_format = PERF_FORMAT_LOST;
    if (can_open(trial))
        attr->read_format = PERF_FORMAT_LOST;
    else if (errno != EINVAL) /* before Linux 6.0 */
        return event_error(error, &trial, 0);
    trial = event_dummy();
    trial.exclude_kernel = 0;
    if (can_open(trial))
        return 0;
    if (errno != EACCES && errno != EPERM)
        return event_error(error, &trial, 0);
    if (attr->exclude_user || !user_stacks || attr->type == PERF_TYPE_TRACEPOINT)
        return error_set(error, EACCES,
                         "sampling the kernel needs root, CAP_PERFMON or kernel.perf_event_paranoid=1");
    attr->exclude_kernel = attr->exclude_hv = 1;
    return 0;
}

int attributes_complete(struct perf_event_attr *attr, const struct session_options *options, size_t ring_size,
                        struct error *error)
{
    size_t copy = ring_size / SAMPLES_IN_RING;
    event_use_clock(attr);
    attr->disabled = 1;
    attr->inherit = options->follow;
    attr->sample_regs_user = perf_sample_registers;
    attr->sample_stack_user =
        options->user_stacks ? (uint32_t)(copy < LARGEST_COPY ? copy : LARGEST_COPY) : 8;
    if (fit_to_machine(attr, options->user_stacks, error) < 0)
        return -1;
    /* Most tracepoints can be sampled with fewer rights than it takes to see their fields. */
    if (attr->sample_type & PERF_SAMPLE_RAW && geteuid() != 0 && !can_open(*attr))
        attr->sample_type &= ~(__u64)PERF_SAMPLE_RAW;
    attr->exclude_callchain_user = 1;
    attr->exclude_callchain_kernel = attr->exclude_kernel || !options->kernel_stacks;
    return 0;
}

__u64 attributes_set_rate(struct perf_event_attr *attr, const struct perf_event_attr *firing)
{
    attr->freq = firing->freq;
    attr->sample_period = dither_period(firing);
    /* An event of the kernel's that is to say its period ignores the one given, and samples each occurrence.
     */
    bool is_fixed = !attr->freq && attr->sample_period > 1 && !event_is_clock(attr);
    attr->sample_type &= PERF_DATA_FIELDS;
    attr->sample_type |= is_fixed ? perf_sample_fields & ~(__u64)PERF_SAMPLE_PERIOD : perf_sample_fields;
    return is_fixed ? attr->sample_period : 0;
}
