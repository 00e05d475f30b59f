/* The names and lines of a VM's code objects. */
#pragma once

#include "runtime/python/lines.h"
#include "runtime/python/threads.h"
#include "runtime/weave.h"

struct py_code {
    struct store_frame
        frame; /* it holds a reference to the origin, which is NULL for a frame of the VM's own */
    line_runs lines;
};

/* Zeroed, it is empty. */
struct py_codes {
    struct table by_identity, sources;
    size_t bytes;
};

/* From the frame's description, an earlier one, or the process. NULL if all three fail. */
const struct py_code *py_codes_get(struct vm *vm, struct py_reading *reading, struct py_item *frame,
                                   struct weaving *weaving);
/* Forgets all, if that is much. Earlier results are then no longer good. */
void py_codes_trim(struct py_codes *codes);
void py_codes_clear(struct py_codes *codes);
