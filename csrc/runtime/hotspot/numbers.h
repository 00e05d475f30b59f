/* The numbers in HotSpot's tables of lines and of scopes. */
#pragma once

#include "base/cursor.h"

/* Each byte from 192 on adds six bits and goes on. From JDK 20 on no byte is 0, and so each is one more. */
static inline uint32_t hs_next_number(struct cursor *in, uint32_t major)
{
    uint32_t sum = 0;
    for (unsigned i = 0, byte = UINT8_MAX; i < 5 && byte >= 192; i++) {
        byte = (unsigned)cursor_unsigned(in, 1);
        sum += (byte - (major >= 20)) << 6 * i;
    }
    return sum;
}

static inline uint32_t hs_next_difference(struct cursor *in, uint32_t major)
{
    uint32_t folded = hs_next_number(in, major);
    return folded >> 1 ^ -(folded & 1);
}
