/* The functions that an address in generated code stands for. */
#pragma once

#include "runtime/v8/functions.h"

#define V8_MAX_INLINED 64

struct v8_place {
    enum v8_code_kind { V8_NO_CODE, V8_BASELINE, V8_OPTIMIZED, V8_PATTERN, V8_OTHER_CODE } kind;
    uint32_t offset; /* of the bytecode, if this is baseline code of the sample's function; else 0 */
    /* Of optimized code. */
    const struct v8_function *function;
    size_t count;
    struct store_frame frames[]; /* innermost first */
};

/*
 * For the instruction at `pc`, or the call before it. `function` is the one that the sample has there, if
 * any. The result is never NULL, and lasts until v8_code_clear.
 */
const struct v8_place *v8_code_place(const struct v8_naming *naming, uint64_t pc, bool is_return,
                                     uint16_t print, const struct v8_function *function);
void v8_code_clear(struct v8_vm *vm);
