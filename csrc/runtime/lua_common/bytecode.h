/* As much of a version's instruction set as it takes to name the function that an instruction calls. */
#pragma once

#include <stdint.h>

#define MAX_OPCODES 128
#define MAX_EVENTS 32

/* What an instruction does to its register A. */
enum slot_effect {
    KEEPS = '.',
    SETS = 'a',
    MOVES = 'm',
    CLEARS = 'n', /* a run of registers */
    CALLS = 'c',  /* and overwrites all from A up */
    ITERATES = 'f',
    JUMPS = 'j',
    RETURNS = 'r',
    MAKES_CLOSURE = 'C', /* in Lua 5.1 a description of each upvalue follows */
    LOADS_CONSTANT = 'k',
    GETS_GLOBAL = 'g',
    GETS_UPVALUE = 'u',
    GETS_FIELD = 'F',     /* by a constant */
    GETS_INDEX = 'I',     /* by an integer */
    GETS_BY_EITHER = 'K', /* a register, or a constant if a bit says so */
    OVERWRITES = 'b',     /* all from A up */
    RAISES_EVENT = 'e',   /* it keeps A, and calls the metamethod that C gives the number of */
};

/* Some bits of an instruction. */
struct operand {
    uint8_t shift, bits;
};

struct bytecode {
    struct operand opcode, a, b, c, c_is_constant;
    struct operand wide; /* B and C as one */
    struct operand jump;
    int32_t jump_bias;
    char effects[MAX_OPCODES];            /* by opcode; 0 past the last */
    const char *metamethods[MAX_OPCODES]; /* the one that each opcode may call, as a traceback names it */
    const char *events[MAX_EVENTS];
};
