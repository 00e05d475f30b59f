/* What the tracer needs of a back end that has it as a helper. */
#pragma once

#include <stdbool.h>

/* That keeps the processes' mappings, and `catch_up` brings them up to now. */
struct tracer_employer {
    void (*catch_up)(void *context);
    void *context;
    bool sees_kernel; /* if not, neither may we, or our threads would outweigh its own */
};
