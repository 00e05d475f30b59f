#include "object/unwind/trampolines.h"

#define MIN_COPIES 4

struct stub {
    const uint8_t *code;
    size_t size;
    struct shape shapes[MAX_TRAMPOLINE_SIZE]; /* at each byte */
};

/* A straight line that builds a frame, makes one call through a register, and returns. */
static bool read_stub(const uint8_t *code, struct stub *stub)
{
    struct shape shape = SHAPE_AT_ENTRY;
    struct effect effect;
    int calls = 0;
    stub->code = code;
    for (stub->size = 0; effect_decode(code + stub->size, MAX_TRAMPOLINE_SIZE - stub->size, 0, &effect);) {
        for (size_t i = 0; i < effect.flow.size; i++)
            stub->shapes[stub->size++] = shape;
        if (effect.flow.kind == FLOW_RETURN)
            return calls == 1 && shape_equals(shape, SHAPE_AT_ENTRY);
        calls += effect.flow.kind == FLOW_CALL;
        if ((effect.flow.kind != FLOW_NEXT && effect.flow.kind != FLOW_CALL) || effect.flow.target ||
            shape_apply(&shape, &effect) != SHAPE_FOLLOWS)
            return false;
    }
    return false;
}

static bool is_copy(const uint8_t *window, size_t at, const struct stub *stub)
{
    return memcmp(window + at, stub->code, stub->size) == 0;
}

/* Whether nothing but copies and zeros lie between there and the block's end. */
static bool tiles(const uint8_t *window, size_t at, const struct stub *stub)
{
    size_t copies = 0;
    while (at < MAX_TRAMPOLINE_SIZE + BLOCK_BYTES) {
        bool is_here = is_copy(window, at, stub);
        if (!is_here && window[at])
            return false;
        copies += is_here;
        at += is_here ? stub->size : 1;
    }
    return copies >= MIN_COPIES;
}

bool trampolines_paint(const uint8_t window[TRAMPOLINE_WINDOW], struct rulebook *book, uint16_t other,
                       uint16_t numbers[BLOCK_BYTES])
{
    struct stub stub;
    size_t at = 0;
    while (!window[at] || !read_stub(window + at, &stub) || !tiles(window, at, &stub)) {
        if (++at > MAX_TRAMPOLINE_SIZE)
            return false;
    }
    uint16_t own[MAX_TRAMPOLINE_SIZE];
    for (size_t i = 0; i < stub.size; i++)
        own[i] = rulebook_number(book, shape_rule(stub.shapes[i]));
    while (at < MAX_TRAMPOLINE_SIZE + BLOCK_BYTES) {
        bool is_here = is_copy(window, at, &stub);
        for (size_t i = 0; i < (is_here ? stub.size : 1); i++, at++) {
            if (at - MAX_TRAMPOLINE_SIZE < BLOCK_BYTES)
                numbers[at - MAX_TRAMPOLINE_SIZE] = is_here ? own[i] : other;
        }
    }
    return true;
}
