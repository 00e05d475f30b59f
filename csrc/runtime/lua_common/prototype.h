/* A copy of a Lua function's debug information, taken whole while the function and its process are there. */
#pragma once

#include "base/vector.h"
#include "runtime/lua_common/memory.h"

#define MAX_PROTOTYPE_ITEMS (1 << 20)
#define MAX_NAMES 16384 /* of each kind; the calls that use later ones have no name */

/* Tracebacks know of modules from Lua 5.2 on, and some instructions have changed. LuaJIT is of 5.1. */
static inline bool is_after_51(enum vm_version version)
{
    return version != VM_LUA51 && version != VM_LUAJIT;
}

struct local {
    char *name;
    uint32_t start, end; /* the instructions in which it is alive */
};

struct prototype {
    enum vm_version version;
    const struct bytecode *bytecode;
    uint64_t address, code_address;
    struct vm_identity identity;
    char chunk[MAX_VM_TEXT]; /* a path, or what a traceback shows for any other chunk */
    uint32_t first_line;
    uint32_t fingerprint; /* the same wherever it is loaded, and another for each function of its line */
    char *name;           /* from its source; NULL if that does not tell */
    uint8_t parameters;
    bool is_told_apart; /* from any other of its fingerprint, by its name */
    bool is_main;
    bool is_built_in; /* LuaJIT writes some of its library in Lua, which passes for C */
    bool has_twin;    /* another has had its address and its shape */
    uint32_t size;    /* in instructions */
    uint32_t *code, *lines;
    VECTOR(char *) constants, upvalues; /* NULL for a constant that is not a string */
    VECTOR(struct local) locals;
    VECTOR(double) numbers; /* LuaJIT's other constants */
    uint64_t code_hash;     /* of what stays the same in its instructions, and of its numbers */
    size_t bytes;           /* that all this takes, roughly */
};

/* NULL if the function that the entry saw is no longer there. */
struct prototype *prototype_read(struct vm_memory *memory, const struct vm_entry *entry);
void prototype_set_fingerprint(struct prototype *prototype, uint64_t hash);
/* Takes NULL too. */
void prototype_free(struct prototype *prototype);

/* These are NULL, or 0, where the function does not say. */
uint32_t prototype_line(const struct prototype *prototype, uint32_t pc);
const char *prototype_constant(const struct prototype *prototype, uint32_t index);
const char *prototype_upvalue(const struct prototype *prototype, uint32_t index);
const char *prototype_local(const struct prototype *prototype, uint32_t slot, uint32_t pc);

/* For the dialects. Each makes a copy that the prototype is to free, of a text or of the string pointed to.
 */
char *prototype_keep_text(struct prototype *prototype, const char *text);
char *prototype_read_name(struct prototype *prototype, struct vm_memory *memory, const uint8_t *pointer);
