/* Gives the kernel the rules of the code that samples have crossed, so that it walks there by itself. */
#pragma once

#include "sampler/bpf/programs.h"
#include "sampler/drain.h"

struct uploader {
    struct bpf_programs *programs;
    struct drain *drain;
    const struct sample_record *record; /* the sample being finished */
    uint32_t epoch;                     /* counts the times that the rows were full, from 1 */
    uint32_t rows_used, last_file, rules_copied, settings_used;
};

/* Hooks the uploader into the drain. */
void uploader_init(struct uploader *uploader, struct bpf_programs *programs, struct drain *drain);
