/* Captured values as labels, of which each name has only so many. */
#pragma once

#include "sampler/drain.h"

/* The row that is like `row`, with those of the settled values that are labels. Passes STORE_FAILED on. */
uint32_t values_label(struct drain *drain, uint32_t row, struct values values);
