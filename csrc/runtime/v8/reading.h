/* The walker, compiled for user space, and the reading of a heap's objects. Their addresses keep their tags.
 */
#pragma once

#include "runtime/v8/build.h"

struct v8_reader {
    struct v8_walk walk;
    const struct v8_constants *constants;
    struct reader *reader;
    struct stack_copy *stack;
    int error;      /* of the latest read that failed */
    bool is_shaken; /* an object was being moved, or has gone, since this was cleared */
    struct v8_map {
        uint64_t address;
        int32_t type;
    } maps[64]; /* of the VM at hand */
};

void v8_turn_to(struct v8_reader *reader, struct vm *vm);
struct vm_section v8_walk_thread(struct v8_reader *reader, const struct vm_place *place,
                                 const struct vm_settings *settings, const struct thread_view *thread);

/* 0 on success; else it leaves zeros. */
int v8_read(struct v8_walk *walk, void *into, size_t size, uint64_t address);
/* 0 if it cannot be read, or is no object. */
uint64_t v8_word(struct v8_reader *reader, uint64_t object, int64_t offset);
uint64_t v8_item(struct v8_reader *reader, uint64_t array, int64_t index);
/* V8_ABSENT if it is no object. */
int32_t v8_type(struct v8_reader *reader, uint64_t object);
/* False unless it is a shared function. */
bool v8_identity(struct v8_reader *reader, uint64_t shared, uint32_t *identity);
uint16_t v8_code_print(struct v8_reader *reader, uint64_t pc);
/* The contents of an array of bytes, to be freed; NULL if it is none. */
uint8_t *v8_bytes(struct v8_reader *reader, uint64_t array, size_t *size);
/* A shared function's bytecode; 0 if it has none. */
uint64_t v8_bytecode(struct v8_reader *reader, uint64_t shared);

/* Of a word that holds a small integer. */
static inline int32_t v8_small(uint64_t word)
{
    return (int32_t)(word >> 32);
}
