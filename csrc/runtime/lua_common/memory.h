/* Reads a Lua VM from user space, while its process may run on. Nothing that is read is trusted. */
#pragma once

#include "bpf/runtime/lua_common/vm.h"
#include "runtime/lua_common/bytecode.h"
#include "runtime/runtime.h"

#define MAX_VM_TEXT 256

struct prototype;
struct vm_memory;
struct vm_cache;
struct modules;
struct link;
struct call_name;

/* What only user space reads: the registry, and the tables of loaded modules. */
struct table_layout {
    __u16 registry; /* in the global state; 0 if it has to be searched for */
    __u8 size;      /* the logarithm of the number of nodes; in LuaJIT, that number less one */
    __u8 nodes, node_size;
    __u8 key, key_tag; /* in a node, which begins with its value */
};

/* What each of the two Luas does in its own way. The first three are its BPF program's, compiled again. */
struct dialect {
    void (*walk)(struct vm_memory *memory, const struct thread_view *thread);
    int (*identify)(struct vm_walk *walk, __u64 prototype);
    int (*read_closure)(struct vm_walk *walk, __u64 closure);
    /* Fills in the lines and the names of the latest prototype. */
    void (*read_details)(struct prototype *prototype, struct vm_memory *memory);
    /* The variants that may go with a layout, from 0; NULL past the last. */
    const struct table_layout *(*table_layout)(const struct vm_layout *layout, unsigned variant);
    const struct bytecode *(*bytecode)(const struct vm_layout *layout);
    /* The function that a caller's upvalue holds now, or that its definition makes. False for other names. */
    bool (*look_up)(struct vm_memory *memory, const struct vm_entry *caller, struct call_name name,
                    struct vm_entry *function);
    /* Corrects the name that a link has from its caller, which is the next. May be NULL. */
    struct call_name (*check_name)(struct vm_cache *cache, struct vm_memory *memory,
                                   const struct modules *modules, const struct link *callee,
                                   struct call_name name);
};

struct vm_memory {
    struct vm_walk walk; /* first, so that the walk's reads find the rest */
    const struct dialect *dialect;
    struct stack_copy *stack;
    struct reader *reader;
    int error; /* of the latest read that failed */
};

/* Turns to a process and one of its VMs. */
void vm_memory_use(struct vm_memory *memory, const struct dialect *dialect, struct reader *reader,
                   const struct vm_place *place, const struct vm_settings *settings);
bool vm_memory_read(struct vm_memory *memory, void *into, size_t size, uint64_t address);
/* For the caller to free. NULL if it cannot be read. */
void *vm_memory_copy(struct vm_memory *memory, uint64_t address, size_t size);
/* Where a Lua string's bytes are. False if it is not one. */
bool vm_memory_text(struct vm_memory *memory, uint64_t string, struct address_range *text);
/* The start of a Lua string. False if it is not one. */
bool vm_memory_string(struct vm_memory *memory, uint64_t address, char text[MAX_VM_TEXT]);
/* Reads a prototype into `walk.fields` and `walk.identity`. False unless it is the one that an entry saw. */
bool vm_memory_prototype(struct vm_memory *memory, const struct vm_entry *entry);
/* Each makes an entry, as a walk would. False if that is not what lies there. */
bool vm_memory_identify(struct vm_memory *memory, uint64_t prototype, struct vm_entry *entry);
bool vm_memory_closure(struct vm_memory *memory, uint64_t closure, struct vm_entry *entry);
/* Whether an entry's value is still that function. */
bool vm_memory_has_function(struct vm_memory *memory, const struct vm_entry *entry);

/* Closures of one prototype count as one function. */
static inline bool vm_is_same_function(const struct vm_entry *one, const struct vm_entry *other)
{
    return one->kind == other->kind &&
           (one->kind == VM_LUA ? one->body == other->body : one->value == other->value);
}

/* The entries of the latest walk. */
struct vm_section vm_memory_section(const struct vm_memory *memory);
/* A field of the latest prototype. */
uint64_t vm_memory_word(const struct vm_memory *memory, uint8_t offset);
uint32_t vm_memory_int(const struct vm_memory *memory, uint8_t offset);
