/* What the native functions of CPython's own file are for. Each is looked at when a sample first has it. */
#pragma once

#include "runtime/python/build.h"

struct native_function {
    enum native_role {
        ROLE_NONE,
        ROLE_PUBLIC, /* its name says that it is Python's */
        ROLE_INTERPRETER,
        ROLE_BUILT_IN,
        ROLE_COLLECTOR,
        ROLE_GIL,
    } role;
    const char *name; /* of a built-in function */
};

/* By an address in the file. */
struct native_function natives_find(struct vm *vm, uint64_t address);
/* Takes NULL too. */
void natives_free(struct natives *natives);
