/* What an address is in the source: a function, and the calls that were inlined into it there. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MAX_INLINE_DEPTH 128

/* The strings belong to whatever filled the frame in. Any may be NULL, and a line 0. */
struct source_frame {
    const char *name; /* as the linker knows it */
    const char *file;
    uint32_t line, start_line;
};

struct source_frames {
    size_t count;
    struct source_frame items[MAX_INLINE_DEPTH]; /* outermost first */
};
