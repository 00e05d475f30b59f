/*
 * The interpreter of plans, compiled for the kernel and for user space. A plan has no jumps. The file that
 * includes this defines `capture_work`, with a `machine`, `words` and their `word_count`; `capture_bytes`,
 * which returns 0 if it has read them all; and `capture_string`, which returns the length with the zero.
 */
#pragma once

#include "values.h"

#ifndef OPAQUE
#define OPAQUE(value) (void)(value)
#endif

/* Its bytes are in place already. */
static inline __attribute__((always_inline)) void add_value(capture_work *work, __u64 at, struct value value)
{
    __builtin_memcpy(&work->words[at], &value, sizeof value);
    work->word_count = (__u32)(at + VALUE_WORDS(value.size));
}

static inline __attribute__((always_inline)) struct value
read_text(capture_work *work, const struct capture_step *step, __u64 at, __u64 address, __u64 length)
{
    __u64 *bytes = &work->words[at + 1];
    if (at > TEXT_BUDGET_WORDS || length > MAX_TEXT_BYTES)
        return (struct value){.kind = VALUE_NIL};
    /* One byte more tells a string that is too long from one that just fits. */
    long got =
        step->operation == DO_BYTES
            ? (capture_bytes(work, step->space, address, bytes, length) ? -1 : (long)length)
            : capture_string(work, step->space, address, bytes, length + 1 + (step->operation == DO_STRING)) -
                  1;
    if (got >= 0)
        return (__u64)got > length ? (struct value){.kind = VALUE_NIL}
                                   : (struct value){.kind = VALUE_TEXT, .size = (__u32)got};
    struct unread_text unread = {address, (__u32)length, step->operation};
    __builtin_memcpy(bytes, &unread, sizeof unread);
    return step->space == IN_RECORD ? (struct value){.kind = VALUE_NIL}
                                    : (struct value){.kind = VALUE_UNREAD, .size = sizeof unread};
}

static inline __attribute__((always_inline)) void
make_value(capture_work *work, const struct capture_step *step, __u64 a, __u64 b)
{
    __u64 at = work->word_count;
    OPAQUE(at);
    if (at >= MAX_DATA_WORDS - VALUE_WORDS(sizeof(struct unread_text)))
        return;
    struct value value = {.kind = VALUE_INTEGER, .size = 8};
    work->words[at + 1] = a;
    if (work->machine.has_failed)
        value = (struct value){.kind = VALUE_NIL};
    else if (step->operation == DO_LATER)
        value = (struct value){.kind = VALUE_LATER};
    else if (step->operation != DO_INTEGER)
        value = read_text(work, step, at, a, b);
    value.name = step->name;
    value.flags = (__u8)step->flags;
    add_value(work, at, value);
    work->machine.has_failed = 0;
}

static inline __attribute__((always_inline)) void capture_step(capture_work *work,
                                                               const struct capture_step *step)
{
    struct capture_machine *machine = &work->machine;
    __u64 *slot = &machine->slots[step->slot % PLAN_SLOTS], a = slot[0], b = slot[1];
    __u64 input = step->operand, size = ((step->size - 1U) & 7) + 1, unused = 64 - 8 * size;
    OPAQUE(input);
    switch (step->operation) {
    case DO_CONSTANT:
        *slot = step->operand;
        break;
    case DO_INPUT:
        *slot = input < INPUT_COUNT ? machine->inputs[input] : 0;
        break;
    case DO_STORE:
        if (input < INPUT_COUNT)
            machine->inputs[input] = a;
        machine->has_failed = 0;
        break;
    case DO_ADD:
        *slot = a + b;
        break;
    case DO_SUBTRACT:
        *slot = a - b;
        break;
    case DO_MULTIPLY:
        *slot = a * b;
        break;
    case DO_MINIMUM:
        *slot = (__s64)a < (__s64)b ? a : b;
        break;
    case DO_CUT:
        *slot = a << unused >> unused;
        break;
    case DO_CUT_SIGNED:
        *slot = (__u64)((__s64)(a << unused) >> unused);
        break;
    case DO_LOAD:
        *slot = 0;
        machine->has_failed |= (__u64)capture_bytes(work, step->space, a + step->operand, slot, size);
        break;
    default:
        make_value(work, step, a, b);
    }
}
