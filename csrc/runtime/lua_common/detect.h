/* Where the main parts of a Lua VM are in its file. Needs no symbols. */
#pragma once

#include "runtime/lua_common/memory.h"

struct vm_code {
    struct vm_file file;
    const struct dialect *dialect;
    struct vm_layout layout; /* zeros if there is a problem */
    struct code_range resume;
    uint8_t ir_roles[UINT8_MAX + 1]; /* LuaJIT: by its own opcodes, which builds number in their own ways */
    bool is_alone;                   /* the file is Lua's own program or library, with no host in it */
    range_list collector;
    range_list helpers; /* those that a PUC-Rio interpreter calls itself */
    range_list api;     /* the functions that have Lua's names, sorted */
};

/* The address of a text that every Lua has, in the function that resumes; 0 if the file has none. */
uint64_t vm_code_sign(struct file_search *search);
/* Completes what a dialect has found: the fields before `is_alone`. NULL when memory runs out. */
struct vm_file *vm_code_new(struct file_search *search, struct vm_code found);
void vm_code_free(struct vm_file *file);
bool vm_code_is_api(const struct vm_code *code, uint64_t address);
bool vm_code_is_collector(const struct vm_code *code, uint64_t address);
bool vm_code_is_helper(const struct vm_code *code, uint64_t address);

static inline const struct vm_code *vm_code_of(const struct vm *vm)
{
    return (const struct vm_code *)vm->file;
}
