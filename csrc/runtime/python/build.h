/* Which build of CPython a file holds. */
#pragma once

#include "bpf/runtime/python/vm.h"
#include "preload/channel.h"
#include "runtime/runtime.h"

struct py_build {
    struct vm_file file;
    struct py_settings settings;
    uint64_t functions[CHANNEL_FUNCTIONS]; /* 0 for one that it lacks */
    struct natives *natives; /* what its own functions are; NULL until a sample has needed that */
};

static inline struct py_build *py_build_of(const struct vm *vm)
{
    return (struct py_build *)vm->file;
}

struct vm_file *py_detect(struct file_search *search);
