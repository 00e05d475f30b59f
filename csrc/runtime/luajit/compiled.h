/* Gives a sample in a trace the frames that the compiler has inlined. */
#pragma once

#include "runtime/lua_common/common.h"

struct compiled_workspace {
    struct common_workspace common;
    struct vm_entry entries[VM_MAX_ENTRIES];
};

/* As a runtime's `name`. */
void compiled_name(void *workspace, struct vm *vm, struct vm_section section, struct weaving *weaving);
