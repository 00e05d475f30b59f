/* Whether a file holds a Lua VM, which one, and where its main parts are. Needs no symbols. */
#pragma once

#include "runtime/references.h"
#include "vm.h"

struct vm_code {
    enum vm_version version; /* VM_NONE if its frames cannot be walked */
    const char *problem;     /* and then why not */
    bool is_alone;           /* the file is Lua's own program or library, with no host in it */
    struct code_range interpreter, resume;
    range_list collector;
    range_list api; /* the functions that have Lua's names, sorted */
};

/* NULL if there is no VM. */
struct vm_code *vm_code_find(struct object *object);
void vm_code_free(void *code);
bool vm_code_is_api(const struct vm_code *code, uint64_t address);
bool vm_code_is_collector(const struct vm_code *code, uint64_t address);
