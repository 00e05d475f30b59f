#include "runtime/v8/functions.h"

#include <stdlib.h>

#include "base/hash.h"
#include "runtime/v8/text.h"

#define OVERHEAD 256
#define LONGEST_SOURCE (256 << 20)
#define PIECE 16384
#define MAX_LISTED_LOCALS 74 /* the names of more are in one table */
#define SCRIPT_OF_DEBUG_INFO 24
#define WRAPPED 8

struct v8_script {
    VECTOR(uint32_t) starts; /* of its lines; empty if its source could not be read */
    int32_t first_line;
    char name[];
};

static void read_lines(struct v8_reader *reader, uint64_t source, uint32_t length, struct v8_script *script)
{
    uint16_t units[PIECE], last = 0;
    bool is_read = length <= LONGEST_SOURCE && vector_push(&script->starts, 0);
    for (uint32_t from = 0, count; is_read && from < length; from += count) {
        count = length - from < PIECE ? length - from : PIECE;
        is_read = v8_string_copy(reader, source, from, count, units);
        for (uint32_t i = 0; is_read && i < count; last = units[i++]) {
            if (units[i] == '\n' && last == '\r')
                script->starts.items[script->starts.count - 1]++;
            else if (units[i] == '\n' || units[i] == '\r' || (units[i] | 1) == 0x2029)
                is_read = vector_push(&script->starts, from + i + 1);
        }
    }
    script->starts.count = is_read ? script->starts.count : 0;
}

static void free_script(struct v8_script *script)
{
    free(script->starts.items);
    free(script);
}

/* Each worker numbers its own scripts. */
static const struct v8_script *find_script(const struct v8_naming *naming, uint64_t address)
{
    struct v8_reader *reader = naming->reader;
    const struct v8_constants *constants = reader->constants;
    char name[V8_TEXT_BYTES];
    uint64_t source = v8_word(reader, address, constants->script_source);
    uint32_t length = v8_string_length(reader, source);
    v8_string_text(reader, v8_word(reader, address, constants->script_name), name);
    if (!*name) /* a comment in it may give one */
        v8_string_text(reader,
                       v8_word(reader, address, constants->script_lines + (constants->major < 11 ? 48 : 56)),
                       name);
    uint64_t key =
        hash_bytes(v8_word(reader, address, reader->walk.layout.script_id) | length, name, strlen(name));
    struct v8_script *script = table_pointer(table_get(&naming->vm->scripts, key));
    if (script || !(script = calloc(1, sizeof *script + strlen(name) + 1)))
        return script;
    size_t scheme = strncmp(name, "file:///", strlen("file:///")) == 0 ? strlen("file://") : 0;
    memcpy(script->name, name + scheme, strlen(name) - scheme);
    script->first_line = 1 + v8_small(v8_word(reader, address, constants->script_name + 8));
    read_lines(reader, source, length, script);
    /* A young source may have moved meanwhile. */
    if (reader->is_shaken || source != v8_word(reader, address, constants->script_source) ||
        !table_put(&naming->vm->scripts, key, (uintptr_t)script)) {
        free_script(script);
        return NULL;
    }
    naming->vm->bytes += OVERHEAD + script->starts.capacity * sizeof *script->starts.items;
    return script;
}

static uint32_t line_at(const struct v8_script *script, int32_t source)
{
    size_t low = 0, high = script && source >= 0 ? script->starts.count : 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (script->starts.items[middle] <= (uint32_t)source)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? (uint32_t)script->first_line + (uint32_t)low - 1 : 0;
}

/*
 * After its locals, a function's scope has its name, that one's slot, and the name that was inferred for it.
 * Where it starts and ends comes next, or from V8 13 on before the locals.
 */
static void read_scope(struct v8_reader *reader, uint64_t scope, struct v8_function *function,
                       char name[V8_TEXT_BYTES])
{
    const struct v8_constants *constants = reader->constants;
    int64_t locals = v8_small(v8_word(reader, scope, 8 + 8LL * constants->local_count));
    int64_t at = 8 + 8 * (constants->first_local + locals + (locals > MAX_LISTED_LOCALS ? 1 : locals));
    int64_t range =
        constants->first_local > constants->local_count + 1 ? 16 + 8LL * constants->local_count : at + 24;
    v8_string_text(reader, v8_word(reader, scope, at), name);
    if (!*name)
        v8_string_text(reader, v8_word(reader, scope, at + 16), name);
    uint64_t start = v8_word(reader, scope, range), end = v8_word(reader, scope, range + 8);
    if (!(uint32_t)start && !(uint32_t)end && start <= end) {
        function->start = v8_small(start);
        function->end = v8_small(end);
    }
}

static bool read_function(const struct v8_naming *naming, uint64_t shared, struct v8_function *function)
{
    struct v8_reader *reader = naming->reader;
    const struct v8_constants *constants = reader->constants;
    char name[V8_TEXT_BYTES] = "";
    uint64_t script = v8_word(reader, shared, constants->script),
             scope = v8_word(reader, shared, constants->name);
    uint32_t literal = (uint32_t)(v8_word(reader, shared, constants->flags) >> 32);
    reader->is_shaken = false;
    if (literal != UINT32_MAX && v8_type(reader, script) != constants->script_type)
        script = v8_word(reader, script, SCRIPT_OF_DEBUG_INFO);
    if (v8_type(reader, script) == constants->script_type &&
        !(function->script = find_script(naming, script)))
        return false;
    function->start = function->end = -1;
    if (function->script && !literal) {
        function->start = 0;
        function->end = INT32_MAX;
    } else if (v8_type(reader, scope) == constants->scope_type) {
        read_scope(reader, scope, function, name);
    } else {
        v8_string_text(reader, scope, name);
    }
    uint32_t line = line_at(function->script, function->start);
    const char *file = !function->script ? "" : *function->script->name ? function->script->name : "[eval]";
    function->number = function->script ? hash_mix((uintptr_t)function->script, literal) : shared;
    function->is_glue = !function->script && !*name;
    function->frame = strncmp(file, "wasm://", strlen("wasm://")) == 0
                          ? weave_function(naming->weaving, "[WebAssembly]", "", 0, 0)
                          : weave_function(naming->weaving, *name ? name : "(anonymous)", file, line, line);
    return function->frame.origin && !reader->is_shaken;
}

struct v8_function *v8_functions_get(const struct v8_naming *naming, uint64_t shared, uint32_t identity)
{
    uint64_t key = hash_mix(hash_mix(0, shared), identity);
    struct v8_function *function = table_pointer(table_get(&naming->vm->functions, key));
    uint32_t found;
    if (function || !v8_identity(naming->reader, shared, &found) || found != identity ||
        !(function = calloc(1, sizeof *function)))
        return function;
    /* What was read counts only if the function was still there afterwards. */
    if (!read_function(naming, shared, function) || !v8_identity(naming->reader, shared, &found) ||
        found != identity || !table_put(&naming->vm->functions, key, (uintptr_t)function)) {
        free(function);
        return NULL;
    }
    function->shared = shared;
    function->identity = identity;
    image_ref(function->frame.origin);
    naming->vm->bytes += OVERHEAD;
    return function;
}

struct v8_function *v8_functions_at(const struct v8_naming *naming, uint64_t object)
{
    uint32_t identity;
    object &= ~2ULL; /* it may be a weak reference */
    if (!v8_identity(naming->reader, object, &identity) &&
        !v8_identity(naming->reader, object = v8_word(naming->reader, object, WRAPPED), &identity))
        return NULL;
    return v8_functions_get(naming, object, identity);
}

struct store_frame v8_function_frame(const struct v8_function *function, int32_t source)
{
    struct store_frame frame = function->frame;
    if (source >= function->start && source <= function->end)
        frame.address = line_at(function->script, source);
    return frame;
}

int32_t v8_function_place(const struct v8_naming *naming, struct v8_function *function, uint32_t offset)
{
    struct v8_reader *reader = naming->reader;
    const struct v8_constants *constants = reader->constants;
    uint32_t asked = function->times_asked++, identity;
    /* The table may come later, so it is looked for ever less often. */
    if (!function->runs.count && !(asked & (asked - 1))) {
        uint64_t bytecode = v8_bytecode(reader, function->shared);
        function->bytecode_size = (uint32_t)v8_small(v8_word(reader, bytecode, 8));
        v8_runs_read(reader, v8_word(reader, bytecode, constants->bytecode_wrapper == V8_ABSENT ? 32 : 24),
                     &function->runs);
        if (!v8_identity(reader, function->shared, &identity) || identity != function->identity)
            function->runs.count = 0;
        naming->vm->bytes += function->runs.count * sizeof *function->runs.items;
    }
    offset -= (uint32_t)constants->bytecode - 1;
    return offset < function->bytecode_size ? v8_runs_find(&function->runs, offset).source : -1;
}

void v8_functions_clear(struct v8_vm *vm)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&vm->functions, &cursor));) {
        struct v8_function *function = table_pointer(slot->value);
        image_unref(function->frame.origin);
        free(function->runs.items);
        free(function);
    }
    cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&vm->scripts, &cursor));)
        free_script(table_pointer(slot->value));
    table_clear(&vm->functions);
    table_clear(&vm->scripts);
}
