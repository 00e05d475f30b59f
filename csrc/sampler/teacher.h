/* Gives the kernel the rules of the code that samples have crossed, so that it walks there by itself. */
#pragma once

#include "sampler/bpf_programs.h"
#include "sampler/engine.h"

struct teacher {
    struct bpf_programs *programs;
    struct engine *engine;
    const struct sample_record *record; /* the sample being finished */
    uint32_t epoch;                     /* counts the times that the rows were full, from 1 */
    uint32_t rows_used, rules_copied;
};

/* Hooks the teacher into the engine. */
void teacher_init(struct teacher *teacher, struct bpf_programs *programs, struct engine *engine);
