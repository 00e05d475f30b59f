/*
 * The table has a group for each structure: its size, then offsets. Each version adds groups and fields in
 * the middle, so a group is known by how its numbers relate, and a later version needs no entry here.
 */
#include "runtime/python/offsets.h"

#include <string.h>

#define COOKIE "xdebugpy"
#define LONGEST_GROUP 24
#define LARGEST_STRUCTURE (16 << 20)
#define VERSIONED_CODE_INTS 28 /* the bytes from co_firstlineno to the pointers, with co_version last */
#define FIRST_WITH_INTERNED_BYTE 0x030e0000

enum { VERSION = 1, IS_FREE_THREADED, RUNTIME_SIZE, FINALIZING, INTERPRETERS, INTERPRETER_GROUP };

/* size, id, next, threads_head */
static bool read_interpreter(const uint64_t *at, struct py_layout *layout)
{
    layout->interpreter.id = (__u32)at[1];
    layout->interpreter.next = (__u32)at[2];
    layout->interpreter.states = (__u32)at[3];
    return at[0] < LARGEST_STRUCTURE && at[1] < at[0] && at[2] < at[0] && at[3] < at[0];
}

/* size, prev, next, interp, current_frame; and further on thread_id, native_thread_id, datastack_chunk,
 * status */
static bool read_state(const uint64_t *at, struct py_layout *layout)
{
    if (at[1] != 0 || at[2] != 8 || at[3] != 16 || at[4] <= at[3] || at[4] >= at[0])
        return false;
    for (const uint64_t *id = at + 5; id + 3 < at + LONGEST_GROUP; id++) {
        if (id[0] > at[4] && id[1] == id[0] + 8 && id[2] > id[1] && id[2] < at[0] && id[3] < at[4]) {
            layout->state = (__typeof__(layout->state)){.next = 8,
                                                        .interpreter = 16,
                                                        .thread = (__u16)id[0],
                                                        .frame = (__u16)at[4],
                                                        .size = (__u16)id[1]};
            return id[1] <= PY_OBJECT_SIZE;
        }
    }
    return false;
}

/* size, previous, executable, instr_ptr, localsplus, owner; from 3.14 on stackpointer and tlbc_index */
static bool read_frame(const uint64_t *at, struct py_layout *layout)
{
    if (at[0] != at[4] + 8 || at[4] > PY_OBJECT_SIZE || at[1] == at[2] || (at[1] | at[2] | at[3]) % 8 ||
        at[1] >= at[3] || at[2] >= at[3] || at[3] >= at[5] || at[5] >= at[4])
        return false;
    bool has_copies = at[6] > at[3] && at[7] > at[6] && at[7] < at[5];
    layout->frame = (__typeof__(layout->frame)){
        (__u16)at[1], (__u16)at[2], (__u16)at[3], (__u16)at[5], has_copies ? (__u16)at[7] : 0, (__u16)at[4]};
    return true;
}

/*
 * size, filename, name, qualname, linetable, firstlineno, argcount, localsplusnames, localspluskinds,
 * co_code_adaptive; from 3.14 on co_tlbc
 */
static bool read_code(const uint64_t *at, struct py_layout *layout)
{
    if (at[2] != at[1] + 8 || at[3] != at[2] + 8 || at[4] != at[3] + 8 || at[5] >= at[1] || at[9] <= at[4] ||
        at[9] >= at[0] || at[9] > PY_OBJECT_SIZE || at[4] / 8 - at[5] / 8 >= PY_SHAPE_WORDS)
        return false;
    uint64_t copies = layout->frame.copy ? at[10] : 0;
    layout->code = (__typeof__(layout->code)){(__u16)at[5],
                                              (__u16)at[1],
                                              (__u16)at[3],
                                              (__u16)at[4],
                                              (__u16)at[9],
                                              (__u16)copies,
                                              (__u16)((copies > at[4] ? copies : at[4]) + 8)};
    layout->has_versions = at[7] - at[5] == VERSIONED_CODE_INTS;
    return copies < at[9];
}

/* Of bytes: size, ob_size, ob_sval. Then of a string: size, state, length, asciiobject_size. */
static bool read_texts(const uint64_t *at, struct py_layout *layout)
{
    if (at[0] != at[2] + 8 || at[1] >= at[2] || at[1] < 16 || at[5] != at[1] || at[4] <= at[5] ||
        at[6] != at[4] + 8 || at[3] <= at[6] + 8 || at[3] > PY_OBJECT_SIZE)
        return false;
    layout->length = (__u16)at[1];
    layout->bytes = (__u16)at[2];
    layout->string =
        (__typeof__(layout->string)){(__u16)at[5], (__u16)at[4], (__u16)at[6], (__u16)(at[3] - 8), 0};
    return true;
}

bool offsets_parse(const uint64_t *words, size_t count, struct py_layout *layout)
{
    static bool (*const groups[])(const uint64_t *, struct py_layout *) = {read_state, read_frame, read_code,
                                                                           read_texts};
    if (count < INTERPRETER_GROUP + LONGEST_GROUP || memcmp(words, COOKIE, 8) != 0 ||
        words[INTERPRETERS] >= words[RUNTIME_SIZE] || words[RUNTIME_SIZE] > LARGEST_STRUCTURE)
        return false;
    *layout = (struct py_layout){(__u32)words[INTERPRETERS], .family = PY_SHIMS, .line_format = PY_LOCATIONS};
    size_t found = 0, wanted = sizeof groups / sizeof *groups;
    for (size_t at = INTERPRETER_GROUP; found < wanted && at + LONGEST_GROUP <= count; at++)
        found += groups[found](&words[at], layout);
    layout->string.state_shift =
        words[IS_FREE_THREADED] && words[VERSION] >= FIRST_WITH_INTERNED_BYTE ? 8 : 2;
    return found == wanted && read_interpreter(&words[INTERPRETER_GROUP], layout);
}
