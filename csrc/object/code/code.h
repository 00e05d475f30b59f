/*
 * What machine code itself tells, where there is no unwind entry. That is true of little but it is in every
 * process: the compiler's start-up files, the loader's entry point, most linkers' PLT, the tail of clone.
 * code_x86.c and code_arm64.c each implement this.
 */
#pragma once

#include "object/elf/object.h"
#include "rule.h"

#define MAX_INSTRUCTION_SIZE 16

/* What one instruction does to the stack and to the flow of control. */
struct instruction {
    enum {
        PLAIN,
        PUSH,
        POP,
        JUMP,
        JUMP_IF_ZERO,
        BRANCH,
        TEST_RESULT,
        CALL,
        LEAVE
    } kind; /* LEAVE: return or tail call */
    size_t size;
    int64_t value; /* of a jump: its distance from this instruction; else what it adds to the stack pointer */
    int registers[2]; /* what a pop loads, a word each; -1 for none that matters */
};

/* False for an instruction that is not understood. `code` holds MAX_INSTRUCTION_SIZE bytes. */
bool code_decode(const uint8_t *code, struct instruction *instruction);
/* Whether the MAX_INSTRUCTION_SIZE bytes before `end` could finish with a call. */
bool code_ends_with_call(const uint8_t *end);
/* Whether this is how a program's first instruction looks. */
bool code_is_entry(const uint8_t *code);
/*
 * Whether this is where makecontext or boost.context has a fiber's function return to. There are
 * MAX_INSTRUCTION_SIZE bytes before it, and twice that from it on.
 */
bool code_is_fiber_exit(const uint8_t *code);
/* Such code has one of these rare bytes at that offset, which is the quick way to find it. */
extern const struct code_mark {
    uint8_t byte, offset;
} code_fiber_exit_marks[4];
/* Whether some function in these bytes sets up a frame pointer. */
bool code_has_frame_pointers(const uint8_t *code, size_t size);
/* Whether that is the rule in these bytes, as far as can be told without decoding them. */
bool code_favours_frame_pointers(const uint8_t *code, size_t size);
/* Finds the code through which signal handlers return, and its size. */
const uint8_t *code_find_sigreturn(const uint8_t *code, size_t size, size_t *found_size);
