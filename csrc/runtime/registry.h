/* The runtimes that prof knows. */
#pragma once

#include "runtime/runtime.h"

struct registered_runtime {
    const struct runtime *runtime;
    const char *walker, *walker_end; /* its BPF object */
};

/* A runtime's number is its place here. */
extern const struct registered_runtime runtime_registry[];
extern const size_t runtime_count;
