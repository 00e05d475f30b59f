/* As much of LuaJIT's bytecode and IR as it takes to tell which of the one made which of the other. */
#pragma once

#include <stdint.h>

#define MAX_ROLES 128

/* What a bytecode does. All but those that go elsewhere go on to the next. */
enum bytecode_role {
    CODE_IDLE = '.',
    CODE_COMPARES = '<', /* and may skip the jump that follows */
    CODE_TESTS = '?',    /* likewise, but its type may settle it */
    CODE_ADDS = '+',
    CODE_SUBTRACTS = '-',
    CODE_MULTIPLIES = '*',
    CODE_DIVIDES = '/',
    CODE_CALCULATES = 'm', /* in several steps */
    CODE_JOINS = 't',
    CODE_MEASURES = '#',
    CODE_HAS_UPVALUE = 'u',
    CODE_MAKES_TABLE = 'n',
    CODE_HAS_GLOBAL = 'g', /* by its wide operand */
    CODE_HAS_FIELD = 'h',  /* by its operand C */
    CODE_HAS_INDEX = 'a',
    CODE_CALLS = 'c',
    CODE_TAIL_CALLS = 'C',
    CODE_RETURNS = 'r',
    CODE_JUMPS = 'j',
    CODE_ENTERS_LOOP = 'f', /* or jumps past it */
    CODE_REPEATS = 'F',     /* ends a numeric loop; once that is compiled, it has lost its distance */
    CODE_ITERATES = 'I',    /* likewise for a generic one */
    CODE_MARKS_LOOP = 'L',
    CODE_OTHER = 'b',
};

enum ir_role {
    IR_ROLE_NONE = '.',
    IR_ROLE_ORDER = '<',
    IR_ROLE_EQUAL = '=',
    IR_ROLE_RETURN = 'r', /* to a frame below the one that the trace began in */
    IR_ROLE_ADD = '+',
    IR_ROLE_SUBTRACT = '-',
    IR_ROLE_MULTIPLY = '*',
    IR_ROLE_DIVIDE = '/',
    IR_ROLE_MATH = 'm',
    IR_ROLE_BITS = 'b',
    IR_ROLE_CONVERT = 'v',
    IR_ROLE_FIXED_KEY = 'h', /* whose operand is a slot */
    IR_ROLE_KEY = 'H',
    IR_ROLE_NEW_KEY = 'N',
    IR_ROLE_INDEX = 'a',
    IR_ROLE_UPVALUE = 'u',
    IR_ROLE_LOAD = 'l', /* from one of the five above */
    IR_ROLE_STORE = 's',
    IR_ROLE_VARIABLE = 'V',
    IR_ROLE_FIELD = 'f',
    IR_ROLE_BARRIER = 'B',
    IR_ROLE_C_LOAD = 'x',
    IR_ROLE_C_STORE = 'y',
    IR_ROLE_C_OBJECT = 'z',
    IR_ROLE_C_CALL = 'X',
    IR_ROLE_TABLE = 'n',
    IR_ROLE_TEXT = 't',
    IR_ROLE_CALL = 'c',
    IR_ROLE_COLLECT = 'g', /* where the collector may take a step */
    IR_ROLE_INTEGER = 'i', /* the rest are constants */
    IR_ROLE_OBJECT = 'O',
    IR_ROLE_POINTER = 'P',
    IR_ROLE_NUMBER = 'D',
    IR_ROLE_LONG = 'Q',
    IR_ROLE_SLOT = 'S',
};

struct opcode_roles {
    char bytecode[MAX_ROLES];   /* up to the function headers, where builds begin to differ */
    char has_number[MAX_ROLES]; /* 'y' where operand C is a constant */
    char ir[MAX_ROLES];
    char ir_modes[MAX_ROLES]; /* the VM's own table, by which another build's opcodes are matched to these */
};
