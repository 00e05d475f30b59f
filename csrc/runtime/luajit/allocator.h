#pragma once

#include "runtime/references.h"

/* The address of lj_alloc_f, which no build exports; 0 unless the file has it. */
uint64_t luajit_find_allocator(struct object *object);
