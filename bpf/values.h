/* What is captured at an event: the plans that say how, and the values as records carry them. */
#pragma once

#include <linux/types.h>

#define MAX_TEXT_BYTES 4096
#define MAX_SCOPE_BYTES 256
#define MAX_SCOPES 4
#define TEXT_BUDGET_WORDS 1024 /* once a record has that many, it takes no more text */
#define MAX_DATA_WORDS 2048    /* which covers the budget, the text that passes it, numbers and scopes */
#define MAX_PLAN_STEPS 192
#define PLAN_SLOTS 16
#define KEPT_INPUTS 8

/* The names that prof gives. Those of a script have the numbers after them. */
enum { NAME_TRACEPOINT, NAME_ADDRESS, NAME_MAPPING };

enum value_kind {
    VALUE_NIL, /* it could not be read */
    VALUE_INTEGER,
    VALUE_TEXT,
    VALUE_OTHER, /* stands for a label that there was no room for */
    /* The drain settles the rest. */
    VALUE_LATER,   /* it comes with the call's end */
    VALUE_UNREAD,  /* a struct unread_text, whose page may be in a file and not yet in memory */
    VALUE_MAPPING, /* an enum mapping_hint, of the address before it */
    VALUE_CALLER,  /* the next value holds only under this return address; the name is its probe's number */
};

enum value_flag {
    VALUE_IS_LABEL = 1 << 0,
    VALUE_IS_HIDDEN = 1 << 1, /* it is nothing but a label */
};

/* Followed by `size` bytes, in whole words. */
struct value {
    __u16 name;
    __u8 kind, flags;
    __u32 size;
};

#define VALUE_WORDS(size) (1 + ((__u64)(size) + 7) / 8)

struct unread_text {
    __u64 address;
    __u32 length, operation;
};

enum mapping_hint { MAPPING_UNKNOWN, MAPPING_NONE, MAPPING_ANONYMOUS, MAPPING_HEAP, MAPPING_FILE };

/* A step works on its slot `a`, and the next one, `b`. The compiler of plans has these numbers too. */
enum capture_operation {
    DO_CONSTANT,
    DO_INPUT,
    DO_STORE, /* a, as an input */
    DO_ADD,
    DO_SUBTRACT,
    DO_MULTIPLY,
    DO_MINIMUM,
    DO_CUT,
    DO_CUT_SIGNED,
    DO_LOAD,
    /* These make a value. A text is at a, and b bounds it. */
    DO_INTEGER,
    DO_LATER,
    DO_STRING,
    DO_PREFIX, /* a string that may be cut */
    DO_BYTES,
};

enum capture_space {
    IN_TARGET,
    IN_EITHER, /* the kernel's memory too, by the address */
    IN_RECORD, /* of a tracepoint */
};

struct capture_step {
    __u8 operation, slot, size, space;
    __u16 name, flags;
    __u64 operand;
};

struct capture_plan {
    __u64 step_count;
    struct capture_step steps[MAX_PLAN_STEPS];
};

/* The user registers come first, as the kernel saves them. */
enum { INPUT_ARGUMENTS = 34, INPUT_RESULT = 40, INPUT_KEPT, INPUT_COUNT = INPUT_KEPT + KEPT_INPUTS };

struct capture_machine {
    __u64 slots[PLAN_SLOTS + 1];
    __u64 inputs[INPUT_COUNT];
    __u64 record; /* where a tracepoint's is */
    __u64 has_failed;
};

/* The keys of plans. A tracepoint is a member of its event: by its place in a glob, or its system call. */
#define PLAN_OF_CALL(number) (number)
#define PLAN_OF_END(number) (256 + (number))
#define PLAN_OF_TRACEPOINT(event, member) (((event) + 1) << 16 | (member))
#define FIRST_SYSTEM_CALL 0x8000 /* the members of their starts, and then those of their ends */
#define MAX_SYSTEM_CALLS 0x4000
#define TRACEPOINT_COOKIE(event, member) ((event) | (member) << 8)
#define MAX_PLANS 8192
