/*
 * Maglev, the quicker of V8's two optimizers, keeps no true places in the source. But each exit by which its
 * code can be deoptimized lists the frames that the interpreter would then need.
 */
#pragma once

#include "runtime/v8/reading.h"

#define FIRST_WITH_MAGLEV 13 /* that node runs with it on */

struct v8_exit {
    uint32_t end;   /* of the call or the jump that leads to it */
    uint32_t steps; /* where its list begins */
};

struct v8_exits {
    VECTOR(struct v8_exit) list; /* in the order of the code */
    uint8_t *steps;
    size_t size;
};

struct v8_exit_frame {
    int32_t literal; /* the number of its function */
    int32_t offset;  /* of its bytecode */
};

/* The offset that a call returned to, before the code was marked for deoptimizing and it was sent to an exit.
 */
uint64_t v8_exits_original(struct v8_reader *reader, uint64_t details, uint64_t start, uint64_t offset);
/* Leaves them empty if they are not understood. `details` are the code's data for deoptimizing. */
void v8_exits_read(struct v8_reader *reader, uint64_t code, uint64_t start, uint64_t details,
                   struct v8_exits *exits);
/* Lists the frames of the first exit after an offset, outermost first. Returns how many there are. */
size_t v8_exits_frames(const struct v8_exits *exits, uint64_t offset, struct v8_exit_frame *frames,
                       size_t most);
void v8_exits_free(struct v8_exits *exits);
