/* The walker, compiled for user space. */
#pragma once

#include "runtime/hotspot/unloading.h"

struct hs_routine {
    uint64_t name, start, end;
};

/* What is kept of one process's VM. */
struct hs_vm {
    enum hs_reading state;
    struct hs_details details;
    struct hs_unloading unloading;
    VECTOR(struct hs_routine) routines; /* see natives.h */
    uint64_t first_routine;
    struct table stubs;          /* their images, by address */
    struct table methods, blobs; /* see methods.h and blobs.h */
    size_t bytes;                /* that those take */
};

struct hs_reader {
    struct hs_walk walk;
    struct reader *reader;
    struct stack_copy *stack;
    int error;        /* of the latest read that failed */
    bool lacks_stack; /* a word of it was not in the copy */
};

/* Both are 0 on success, and else leave zeros. */
int hs_read(struct hs_walk *walk, void *into, size_t size, uint64_t address);
uint64_t hs_read_number(struct hs_reader *reader, uint64_t address, size_t size);

/* Reads the tables of a VM that has been running, so that its first samples need no copy of the stack. */
void hs_prepare(struct vm *vm);
void hs_turn_to(struct hs_reader *reader, struct vm *vm);
bool hs_step_through(struct hs_reader *reader, struct vm *vm, struct stepping *stepping);

struct hs_method_parts {
    uint64_t constant_part, pool, name, holder, class_name, bytecode;
    uint32_t identity, bytecode_size;
};

bool hs_read_method(struct hs_reader *reader, uint64_t method, struct hs_method_parts *parts);
/* Reads a blob's header, for the next two. Returns its identity, or -1 if it has been freed. */
int64_t hs_read_blob(struct hs_reader *reader, uint64_t blob);
uint64_t hs_blob_field(const struct hs_reader *reader, uint16_t field);
uint64_t hs_blob_code(const struct hs_reader *reader, uint64_t blob);
