/* What the walker of CPython is told, and what it writes. */
#pragma once

#include "bpf/runtime/python/layout.h"
#include "wire.h"

#define PY_MAX_ENTRIES 640
#define PY_MAX_TEXT 512
#define PY_MAX_LINES 2048 /* bytes of a line table that a sample carries */
#define PY_MAX_STEPS 16384
#define PY_KNOWN_CODES 2048
#define PY_KNOWN_CALLS 1024
#define PY_KNOWN_THREADS 256
#define PY_LARGEST_NATIVE_FRAME (16 << 10)
#define PY_PRESERVED (UW_LAST_PRESERVED - UW_FIRST_PRESERVED + 1)
#define PY_WINDOW 2048
#define PY_FIRST_ENTRY 1 /* the first word of a section has flags */

/* Addresses count from the interpreter's loop, and so are the same in every process. */
struct py_settings {
    __s64 interpreters; /* where the head of their list is */
    __s64 code;         /* all of the file's */
    __u64 code_size;
    struct py_layout layout;
};

_Static_assert(sizeof(struct py_settings) <= sizeof(struct vm_settings), "the kernel's table holds it");

enum py_flag {
    PY_READ_LATE = 1 << 0,
    PY_FORBIDDEN = 1 << 1,
};

enum py_kind {
    PY_STATE, /* begins the frames of a thread state; `address` is its interpreter's id */
    PY_FRAME, /* of the code object at `address`; the place is 1 + its instruction's, or 0 before the first */
    PY_ANCHOR, /* the frames before it run in the native frame that holds `address`; the place is 1 + its
                  index */
    PY_BROKEN,
    PY_TOO_DEEP,
};

#define PY_KIND_BITS 7U
#define PY_DESCRIBED 8U
#define PY_PLACE_SHIFT 4
#define PY_NO_PLACE (~0U >> PY_PLACE_SHIFT)

/* Innermost first. */
struct py_entry {
    __u64 address;
    __u32 identity; /* tells a code object from an earlier one at its address; 0 if it could not be read */
    __u32 detail;   /* the kind, PY_DESCRIBED and the place */
};

/*
 * Follows a frame whose code is new to the walker, which may be gone by the time user space could read it.
 * Three texts follow in turn: the name, the file and the line table.
 */
struct py_description {
    __u64 lines; /* where the bytes of the line table are */
    __u32 first_line;
    __u32 units; /* of bytecode; 0 if not known */
};

/* Followed by its bytes, in whole words. With a width of 0 they are left out. */
struct py_text {
    __u32 size;
    __u32 width; /* of a character */
};

#define PY_ENTRY_WORDS 2
#define PY_TEXT_WORDS(size) (1 + ((size) + 7) / 8)
#define PY_DESCRIPTION_WORDS (2 + 2 * PY_TEXT_WORDS(PY_MAX_TEXT) + PY_TEXT_WORDS(PY_MAX_LINES))
#define PY_ROOM_TO_DESCRIBE (MAX_SECTION_WORDS - PY_FIRST_ENTRY - PY_ENTRY_WORDS * (PY_MAX_ENTRIES + 2))

struct py_known_code {
    __u64 key;
    __u32 names, is_described;
};

/* A frame, by all of its fields. */
struct py_known_call {
    __u64 key;
    __u64 since, checked; /* when it was first and last found to run that code */
    __u32 identity, place;
};

struct py_window {
    __u64 address, size;
    __u8 bytes[PY_WINDOW + PY_OBJECT_SIZE + 8];
};

struct py_known_thread {
    __u64 key, state, interpreter_id;
};

/* All of a walk's state lives here, so the verifier has few paths to tell apart. */
struct py_walk {
    /* Set before it begins. */
    struct py_settings settings;
    __u64 base, number; /* the VM's loop, and its number with its process's */
    __u64 now;
    __u64 thread;         /* a little above the thread's id, or equal to it */
    __u64 sp, stack_size; /* the latter is 0 if it is not known */
    __u32 native_count;
    __u64 preserved[PY_PRESERVED]; /* the registers that calls keep */

    __u32 native; /* the frame that is next asked for an anchor */
    __u64 first_interpreter, next_interpreter, interpreter, interpreter_id;
    __u64 state, c_frame, frame, anchor, first_anchor, landmark;
    struct py_c_frame {
        __u64 c_frame, frame, previous;
    } outer; /* the call of the interpreter that comes after that of `c_frame` */
    __u64 entering_size,
        unfinished; /* of a call that the sample finds beginning: its native frame's, and its C frame */
    __u64 code, hash, file, file_hash; /* the latest */
    struct {
        __u64 address, size;
    } string; /* what `object` has of one */
    __u32 identity;
    __u32 count, entry_count, frame_count, described_words;
    __u32 end; /* of a description that is being made */
    __u8 is_remembered, is_open, is_guess, registers_left, has_news;
    __u8 object[PY_OBJECT_SIZE + 8] __attribute__((aligned(8)));
    __u8 fields[PY_OBJECT_SIZE + 8]; /* of a code object */
    struct py_window windows[2];     /* onto the heap, and onto the native stack */
    __u64 words[MAX_SECTION_WORDS + PY_ENTRY_WORDS + PY_DESCRIPTION_WORDS];
    struct py_known_thread threads[PY_KNOWN_THREADS];
    struct py_known_call calls[PY_KNOWN_CALLS];
    struct py_known_code codes[PY_KNOWN_CODES];
};
