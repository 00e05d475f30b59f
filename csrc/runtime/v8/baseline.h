/* Baseline code is made from bytecode in order, and has a table of how much each has become. */
#pragma once

#include "runtime/v8/reading.h"

/* The offset of the bytecode that has become an offset in such code, as an interpreted frame has it; else 0.
 */
uint32_t v8_baseline_offset(struct v8_reader *reader, const struct v8_sizes *sizes, uint64_t code,
                            uint64_t offset);
