/*
 * Generated code that is one small stub over and over, as CPython makes for profilers to see its functions.
 * Unlike a compiler's output such code does not change, so its rules can be kept.
 */
#pragma once

#include "object/unwind/rules.h"

#define MAX_TRAMPOLINE_SIZE 64
/* A block, and on each side enough for the stubs that run over its ends. */
#define TRAMPOLINE_WINDOW (BLOCK_BYTES + 2ULL * MAX_TRAMPOLINE_SIZE)

/* Gives the number of each byte's rule, and `other` to the zeros between stubs. False for any other code. */
bool trampolines_paint(const uint8_t window[TRAMPOLINE_WINDOW], struct rulebook *book, uint16_t other,
                       uint16_t numbers[BLOCK_BYTES]);
