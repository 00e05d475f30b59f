/* Reads a VM from user space, while its process runs on. Nothing that is read is trusted. */
#pragma once

#include <sys/types.h>

#include "object/stack_copy.h"
#include "process/memory.h"
#include "vm.h"

#define MAX_VM_TEXT 256

struct vm_memory {
    struct vm_walk walk; /* first, so that the walk's reads find the rest */
    struct stack_copy *stack;
    struct reader *reader;
    int error; /* of the latest read that failed */
    /* Of our own process, in a signal handler: what can be read with no system call. */
    struct live_range {
        uint64_t start, end;
    } own_stack, own_heap;
    /* Stands in for the process, where a test has an image of its memory. May be NULL. */
    const struct stack_part *image;
};

/* Turns to a process and its VM. */
void vm_memory_use(struct vm_memory *memory, struct reader *reader, const struct vm_info *info);
bool vm_memory_read(struct vm_memory *memory, void *into, size_t size, uint64_t address);
/* For the caller to free. NULL if it cannot be read. */
void *vm_memory_copy(struct vm_memory *memory, uint64_t address, size_t size);
/* The start of a Lua string. False if it is not one. */
bool vm_memory_string(struct vm_memory *memory, uint64_t address, char text[MAX_VM_TEXT]);
/* Reads a prototype into `walk.fields` and `walk.identity`. False unless it is the one that an entry saw. */
bool vm_memory_prototype(struct vm_memory *memory, const struct vm_entry *entry);
/* Whether an entry's value is still that function. */
bool vm_memory_has_function(struct vm_memory *memory, const struct vm_entry *entry);

/* What is known of a thread's native stack. */
struct walked_stack {
    const __u64 *regs;                    /* as they were interrupted */
    struct stack_copy *stack;             /* NULL to read the live one */
    const __u64 *frames, *stack_pointers; /* leaf first */
    size_t count;                         /* 0 to search the stack blindly */
};

/* Walks the VM as it is now, into `walk.entries`. */
void vm_memory_walk(struct vm_memory *memory, const struct walked_stack *native);
/* A field of the latest prototype. */
uint64_t vm_memory_word(const struct vm_memory *memory, uint8_t offset);
uint32_t vm_memory_int(const struct vm_memory *memory, uint8_t offset);
