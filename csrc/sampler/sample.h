/* A sample on its way from either back end to the totals. It points into the record that it came from. */
#pragma once

#include "base/cursor.h"
#include "object/stack_copy.h"

/* Each is a struct value and its bytes. */
struct values {
    const __u64 *words;
    size_t count;
};

struct raw_sample {
    struct sample_record head;
    const __u64 *arguments; /* of a probe; or the one word of a waker */
    const __u64 *kernel, *user, *runtime;
    struct values values;
    __u64 precise;            /* where a precise event was, if in user code and the stack is from later */
    __u64 address;            /* these two are the perf back end's, if it has asked for them */
    struct cursor tracepoint; /* its record */
    bool is_read_late;        /* its sections are from after the sample */
    bool is_early;            /* it came before a VM that it may pass through was found */
    bool lacks_registers;     /* all but its sp and pc */
    size_t walked;            /* how many of the user frames the kernel stepped through */
    /* These two count only while the status is STATUS_WALKING. */
    struct unwind_state state;
    struct stack_copy stack;
};

struct raw_end {
    struct end_record head;
    struct values values;
};

/* Takes the next off the front; NULL at the end, or if it is not whole. */
const struct value *values_next(struct values *values);

enum decoded { DECODED_MALFORMED, DECODED_SAMPLE, DECODED_END };

/* Checks a record of the BPF programs, which is aligned to 8 bytes, and fills one of the two results. */
enum decoded sample_decode_bpf(const void *data, size_t size, struct raw_sample *sample, struct raw_end *end);

struct perf_event_header;

/* The fields and registers that sample_decode_perf expects. */
extern const __u64 perf_sample_fields, perf_sample_registers;

/* Those that it may have as well. */
#define PERF_DATA_FIELDS (PERF_SAMPLE_ADDR | PERF_SAMPLE_RAW)

/* Decodes a PERF_RECORD_SAMPLE, which has a period unless one is given. The thread's name is not in it. */
bool sample_decode_perf(const struct perf_event_header *record, __u64 period, __u64 data_fields,
                        struct raw_sample *sample);
/* Decodes the user's registers, of which it has those in a mask of perf's, and the stack that follows. */
void sample_decode_user(struct cursor *in, __u64 registers, struct raw_sample *sample);
/* The id of its event; 0 if it is too short to have one. */
__u64 sample_perf_id(const struct perf_event_header *record);
/* The bits of a user address that are not pointer authentication. */
__u64 user_address_mask(void);
