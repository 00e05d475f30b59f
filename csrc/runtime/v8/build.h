/* A V8's layout, from the constants that it exports for debuggers. */
#pragma once

#include "bpf/runtime/v8/vm.h"
#include "runtime/runtime.h"

#define V8_ABSENT (-1)

struct v8_constants {
    int32_t major, small_shift;
    int32_t closure_slot, bytecode_slot, offset_slot;
    int32_t map_type, shared, name, script, flags;
    int32_t script_source, script_name, script_lines;
    int32_t first_local, local_count;
    int32_t bytecode, bytecode_wrapper;
    int32_t code_stream, code_start, code_size, code_flags, code_details, stream_start, baseline_kind;
    int32_t literals, optimization, optimized, inlinings;
    int32_t shared_type, script_type, scope_type, bytecode_type, code_type, stream_type, bytes_type,
        trusted_bytes_type;
};

#define V8_WIDTHS 3

/* Of each bytecode, for each width of its operands. */
struct v8_sizes {
    size_t count; /* of bytecodes; 0 if the build does not tell */
    uint8_t bytes[V8_WIDTHS * 256];
};

struct v8_build {
    struct vm_file file;
    struct v8_constants constants;
    struct v8_layout layout;
    /* These are found out as they are wanted. */
    bool has_collector, has_sizes;
    struct v8_sizes sizes;
    struct code_range collector;
    struct table has_rules; /* by file address: 1 if it has no unwind entry, as builtins have none; else 2 */
};

static inline struct v8_build *v8_build_of(const struct vm *vm)
{
    return (struct v8_build *)vm->file;
}

struct vm_file *v8_detect(struct file_search *search);
const struct v8_sizes *v8_sizes_of(struct v8_build *build, struct object *object);
/* Both take a file address. */
bool v8_is_collector(struct v8_build *build, struct object *object, uint64_t address);
bool v8_is_builtin(struct v8_build *build, struct object *object, uint64_t address);
