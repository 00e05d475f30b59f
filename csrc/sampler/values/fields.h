/* The values of a perf sample, for which no BPF program has run. */
#pragma once

#include "sampler/sample.h"

struct field_reader {
    struct capture_machine machine;
    struct cursor record;
    __u32 word_count;
    __u64 words[MAX_DATA_WORDS];
};

/* Runs a plan on a tracepoint's record, and reads nothing else. The result lies in the reader. */
struct values fields_read(struct field_reader *reader, const struct capture_plan *plan, struct cursor record);
struct values fields_of_address(struct field_reader *reader, __u64 address);
