/* A sample on its way from either back end to the totals. It points into the record that it came from. */
#pragma once

#include "object/stack_copy.h"

struct raw_sample {
    struct sample_record head;
    const __u64 *arguments, *kernel, *user, *runtime;
    bool is_read_late;    /* its sections are from after the sample */
    bool is_early;        /* it came before a VM that it may pass through was found */
    bool lacks_registers; /* all but its sp and pc */
    size_t walked;        /* how many of the user frames the kernel stepped through */
    /* These two count only while the status is STATUS_WALKING. */
    struct unwind_state state;
    struct stack_copy stack;
};

enum decoded { DECODED_MALFORMED, DECODED_SAMPLE, DECODED_END };

/* Checks a record of the BPF programs, which is aligned to 8 bytes, and fills one of the two results. */
enum decoded sample_decode_bpf(const void *data, size_t size, struct raw_sample *sample,
                               struct end_record *end);

struct perf_event_header;

/* The fields and registers that sample_decode_perf expects. */
extern const __u64 perf_sample_fields, perf_sample_registers;

/* Decodes a PERF_RECORD_SAMPLE, which has a period unless one is given. The thread's name is not in it. */
bool sample_decode_perf(const struct perf_event_header *record, __u64 period, struct raw_sample *sample);
/* The id of its event; 0 if it is too short to have one. */
__u64 sample_perf_id(const struct perf_event_header *record);
/* The bits of a user address that are not pointer authentication. */
__u64 user_address_mask(void);
