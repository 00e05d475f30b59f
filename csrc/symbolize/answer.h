#pragma once

#include "object/source.h"

/* What is known of an address. Its strings last until the next question to the same symbolizer. */
struct answer {
    struct source_frames frames; /* at least one */
    const char *module;
    uint64_t start;      /* of the function, or the address itself if that is not known */
    const char *unknown; /* why the first frame has no name, or NULL if it has one */
};

/* Starts an answer as one frame with no name. */
static inline void answer_reset(struct answer *answer, const char *module, uint64_t address, const char *why)
{
    answer->frames.count = 1;
    answer->frames.items[0] = (struct source_frame){0};
    answer->module = module;
    answer->start = address;
    answer->unknown = why;
}

static inline void answer_name(struct answer *answer, const char *name, uint64_t start)
{
    answer->frames.items[0].name = name;
    answer->start = start;
    answer->unknown = NULL;
}
