/* CPython's walker, in user space. */
#pragma once

#include "runtime/python/section.h"

#define PY_GUESSES 256

struct py_reading {
    struct py_walk walk; /* first, so that it finds the rest */
    struct reader *reader;
    int error; /* of the latest read that failed */
    struct py_guess {
        uint64_t key, thread;
    } guesses[PY_GUESSES];
};

struct vm_section py_walk_thread(struct py_reading *reading, const struct vm_place *place,
                                 const struct vm_settings *settings, const struct thread_view *thread);
/* The same for a thread that may have run on since its sample. */
struct vm_section py_walk_late(struct py_reading *reading, struct vm *vm, const struct thread_view *sample,
                               bool is_blocked);
/* Gives a frame its description, if its code is still there. That lasts until the next call. */
bool py_describe_now(struct py_reading *reading, const struct vm *vm, struct py_item *frame);
