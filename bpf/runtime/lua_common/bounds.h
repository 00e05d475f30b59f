/* Sizes that have to suit every supported Lua. The programs of spec/layouts check them against its headers.
 */
#pragma once

/* The main coroutine and the global state are allocated as one, at most this far apart. */
#define PUC_MAIN_DISTANCE 208
#define JIT_MAIN_DISTANCE 128

/* The words of a prototype that may be hashed. */
#define VM_FIRST_FIXED_WORD 2
#define VM_LAST_FIXED_WORD 14

#define JIT_C_FRAME_FIELDS 48 /* the bytes of a C frame that are read */
#define VM_LARGEST_ITEM 16    /* of an array of names */
#define VM_TABLE_FIELDS 56    /* the bytes of a table that are read */
#define VM_GLOBAL_WORDS 48 /* the start of a global state, which has its allocator and its panic function */

#define PUC_LARGEST_CLOSED 2048 /* the bytes that a state counts when all of its objects are gone */
#define VM_YIELDED 1            /* the status of a coroutine */
#define PUC_GLOBALS_INDEX 2     /* in the registry */
#define JIT_IS_VARIABLE 0x80    /* among the marks of C data */
#define JIT_LAST_ALLOCATOR 64   /* how far into the global state builds have put theirs */
#define JIT_ROOT_WORDS 52       /* the references that end the global state, from that of the C types on */
