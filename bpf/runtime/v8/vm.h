/* What the walker of V8 is told, and what it writes. */
#pragma once

#include "bpf/runtime/window.h"
#include "wire.h"

#define V8_KNOWN 8192
#define V8_SHARED_BYTES 128 /* hold the fields of a shared function */
#define V8_NO_FRAME 0xffff
#define V8_LARGEST_FRAME (1 << 20)

/* Offsets of fields. What all closures of a function share is here called its shared function. */
struct v8_layout {
    __u16 shared, shared_size, script, literal_id;
    __u16 script_id, map_type, shared_type;
};

/* A section begins with what tells where a leaf that has no frame was called from. */
struct v8_leaf {
    __u64 top;              /* the word at the stack pointer, or the link register */
    __u32 offset;           /* of the bytecode, if the interpreter was running */
    __u16 print, top_print; /* of the code at the pc, and at `top` */
};

enum v8_flag {
    V8_UNCONFIRMED = 1 << 0, /* it was read after the sample, and nothing bears it out */
    V8_TOO_DEEP = 1 << 1,    /* there are more */
};

/* Then one for each frame of a function, innermost first. */
struct v8_entry {
    __u64 shared;
    __u32 identity;    /* tells it from what was at that address before */
    __u32 fp;          /* its low half */
    __u32 offset : 30; /* of the bytecode, if it is interpreted */
    __u32 flags : 2;
    __u16 frame; /* the native one's index; V8_NO_FRAME if the native walk had not come so far */
    __u16 print; /* tells the code at its pc from other code */
};

#define V8_LEAF_WORDS 2
#define V8_ENTRY_WORDS 3
#define V8_MAX_ENTRIES ((MAX_SECTION_WORDS - V8_LEAF_WORDS) / V8_ENTRY_WORDS)

/* A shared function, or a call of one. */
struct v8_known {
    __u64 key, seen;
    __u64 shared;
    __u32 identity, print;
};

/* All of a walk's state lives here, so the verifier has few paths to tell apart. */
struct v8_walk {
    /* Set before it begins. */
    struct v8_layout layout;
    __u64 number, now;
    /* And before each frame. */
    __u64 pc, sp, fp;
    __u32 frame;

    __u32 count, identity, has_news;
    struct v8_known found;
    __u64 shared_map, last_news;
    __u64 slots[5];
    struct stack_window window; /* the kernel's */
    __u8 fields[V8_SHARED_BYTES] __attribute__((aligned(8)));
    struct v8_leaf leaf;
    struct v8_entry entries[V8_MAX_ENTRIES];
    struct v8_known known[V8_KNOWN];
};

_Static_assert(sizeof(struct v8_leaf) == 8 * V8_LEAF_WORDS && sizeof(struct v8_entry) == 8 * V8_ENTRY_WORDS,
               "the two lie together as a section");
