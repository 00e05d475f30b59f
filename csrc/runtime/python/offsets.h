/* The table of offsets that begins _PyRuntime from Python 3.13 on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/runtime/python/layout.h"

#define MAX_OFFSETS 256

/* False unless the words are such a table, and describe what the walker can read. */
bool offsets_parse(const uint64_t *words, size_t count, struct py_layout *layout);
