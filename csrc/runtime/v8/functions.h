/* The names and lines of a VM's functions. */
#pragma once

#include "runtime/v8/positions.h"
#include "runtime/weave.h"

/* What is kept of one process's VM. Zeroed, it is empty. */
struct v8_vm {
    struct table functions, scripts;
    struct table codes, places; /* see code.h */
    uint64_t stream_map;
    size_t bytes; /* that those take */
};

struct v8_naming {
    struct v8_vm *vm;
    struct v8_reader *reader;
    struct weaving *weaving;
    const struct v8_sizes *sizes;
};

struct v8_function {
    struct store_frame frame; /* holds its image */
    uint64_t shared;
    uint32_t identity;
    uint64_t number;                /* the same wherever the collector has moved it */
    const struct v8_script *script; /* NULL for a builtin */
    bool is_glue; /* a builtin with no name, such as the one that resumes an async function */
    int32_t start, end;
    v8_runs runs; /* of its bytecode; V8 makes them only when it needs them */
    uint32_t bytecode_size, times_asked;
};

/* NULL if it has gone. It lasts until v8_functions_clear. */
struct v8_function *v8_functions_get(const struct v8_naming *naming, uint64_t shared, uint32_t identity);
/* The same for whichever is there now, or is wrapped by what is there. */
struct v8_function *v8_functions_at(const struct v8_naming *naming, uint64_t object);
/* At its first line, unless the place lies in the function. */
struct store_frame v8_function_frame(const struct v8_function *function, int32_t source);
/* Where in the source the interpreter is, by an offset as its frame has it; -1 if that is not known. */
int32_t v8_function_place(const struct v8_naming *naming, struct v8_function *function, uint32_t offset);
void v8_functions_clear(struct v8_vm *vm);
