/* The input of the records target is a series of these, each followed by `size` bytes. */
#pragma once

#include <stdint.h>

enum { FROM_BPF, FROM_PERF, A_CHANGE, A_CUT, ORIGIN_COUNT };

struct envelope {
    uint16_t origin, size;
};
