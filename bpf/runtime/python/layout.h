/* Where a build of CPython keeps what the walker reads. spec/layouts/python.c checks the constants. */
#pragma once

#include <linux/types.h>

#define PY_OBJECT_SIZE 256 /* no field that is read lies further into a thread state, a frame or code */
#define PY_SHAPE_WORDS 12  /* of a code object, from its first line to its line table */
#define PY_FIRST_SHIM_OWNER 3
#define PY_FIRST_COPY 8 /* in a code object's array of bytecode for each thread */
/* In a string's state, once it is shifted. */
#define PY_WIDTH_BITS 7
#define PY_IS_COMPACT 8
#define PY_IS_ASCII 16

/* How the frames that one call of the interpreter runs are marked. */
enum py_family {
    PY_ONE_FRAME_A_CALL, /* up to 3.10 */
    PY_ENTRY_FLAGS,      /* 3.11 */
    PY_SHIMS,            /* a frame on the native stack comes before them */
};

enum py_line_format { PY_LINE_STEPS, PY_LINE_RANGES, PY_LOCATIONS };

/* A field that a version lacks is 0. */
struct py_layout {
    __u32 interpreters; /* in _PyRuntime */
    struct {
        __u32 next, states, id;
    } interpreter;
    struct {
        __u16 next, interpreter, thread, frame, c_frame, size;
    } state;
    struct {
        __u16 frame, previous;
    } c_frame;
    struct {
        __u16 previous, code, pc, mark, copy, size;
    } frame;
    struct {
        __u16 first_line, file, name, lines, bytecode, copies, size;
    } code;
    struct {
        __u16 length, state, ascii, compact, state_shift;
    } string;
    __u16 length; /* of an object of variable size. Its type comes before that, and a type's name after. */
    __u16 bytes;
    __u8 family, line_format;
    __u8 has_versions; /* no two code objects are alike */
};
