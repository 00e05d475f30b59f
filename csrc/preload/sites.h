/* Numbers a thread's stack, and tells prof what a new number stands for. */
#pragma once

#include "preload/link.h"

/* The stack of its caller; 0 unless prof is counting. `caller` is malloc's own, and NULL for the others. */
uint32_t site_here(const void *caller);
