#include "runtime/v8/code.h"

#include <stdlib.h>

#include "base/hash.h"
#include "runtime/v8/baseline.h"
#include "runtime/v8/exits.h"

#define OVERHEAD 96
#define LARGEST_CODE (1 << 20)
#define CODE_OF_STREAM 8
#define KIND_BITS 15
#define INLINING_SIZE 16
#define INLINED_COUNT 1 /* its place among the data for deoptimizing */

/* An optimized function. */
struct code {
    const struct v8_function *function;
    v8_runs runs;
    bool needs_exits; /* it has inlined something, and has no runs */
    struct v8_exits exits;
    size_t inlined_count;
    struct inlined {
        struct v8_position call;
        int32_t literal; /* -1 for the function itself */
        const struct v8_function *function;
    } * inlined;
};

/* The instructions follow a header, which leads to the rest. In V8 10 the two are one object. */
struct found_code {
    uint64_t object, start;
};

static bool is_stream(const struct v8_naming *naming, uint64_t address, uint64_t map)
{
    if (naming->vm->stream_map)
        return map == naming->vm->stream_map;
    if ((map & 7) != 1 || v8_type(naming->reader, address + 1) != naming->reader->constants->stream_type ||
        v8_word(naming->reader, v8_word(naming->reader, map, 0), 0) != v8_word(naming->reader, map, 0))
        return false; /* the map of a map is its own map */
    naming->vm->stream_map = map;
    return true;
}

/* Code may hold any word, but hardly that map's address at an aligned place. */
static struct found_code find_code(const struct v8_naming *naming, uint64_t pc)
{
    struct v8_reader *reader = naming->reader;
    const struct v8_constants *constants = reader->constants;
    uint64_t words[BLOCK_BYTES / 8];
    for (uint64_t end = pc & ~7ULL, start; pc - end < LARGEST_CODE; end = start) {
        start = (end - 1) & ~(BLOCK_BYTES - 1);
        if (v8_read(&reader->walk, words, end - start, start))
            break;
        for (size_t i = (end - start) / 8; i-- > 0;) {
            uint64_t stream = start + 8 * i;
            if (stream % 16 || !is_stream(naming, stream, words[i]))
                continue;
            uint64_t object = constants->stream_type == constants->code_type
                                  ? stream + 1
                                  : v8_word(reader, stream + 1, CODE_OF_STREAM);
            bool is_code = v8_type(reader, object) == constants->code_type;
            return (struct found_code){is_code ? object : 0, stream + (uint64_t)constants->stream_start};
        }
    }
    return (struct found_code){0};
}

static void free_code(struct code *code)
{
    free(code->runs.items);
    v8_exits_free(&code->exits);
    free(code->inlined);
    free(code);
}

static void read_inlined(struct v8_reader *reader, uint64_t array, struct code *code)
{
    size_t size;
    uint8_t *bytes = v8_bytes(reader, array, &size);
    code->inlined = bytes ? calloc(1 + size / INLINING_SIZE, sizeof *code->inlined) : NULL;
    for (size_t at = 0; code->inlined && at + INLINING_SIZE <= size; at += INLINING_SIZE) {
        struct cursor in = cursor_over(bytes + at, INLINING_SIZE);
        struct inlined *inlined = &code->inlined[code->inlined_count++];
        inlined->call = v8_position_of(cursor_unsigned(&in, 8));
        inlined->literal = (int32_t)cursor_signed(&in, 4);
    }
    free(bytes);
}

/* Its kind is the one after baseline code's. */
static bool is_maglevs(struct v8_reader *reader, uint64_t object)
{
    const struct v8_constants *constants = reader->constants;
    return constants->major >= FIRST_WITH_MAGLEV && constants->baseline_kind != V8_ABSENT &&
           (int32_t)(v8_word(reader, object, constants->code_flags) & KIND_BITS) ==
               constants->baseline_kind + 1;
}

/* `details` are its data for deoptimizing. NULL if they are none. */
static struct code *find_optimized(const struct v8_naming *naming, struct found_code found, uint64_t details)
{
    struct v8_reader *reader = naming->reader;
    const struct v8_constants *constants = reader->constants;
    uint64_t key = hash_mix(hash_mix(0, found.start), v8_item(reader, details, constants->optimization));
    struct code *code = table_pointer(table_get(&naming->vm->codes, key));
    const struct v8_function *function =
        code ? NULL : v8_functions_at(naming, v8_item(reader, details, constants->optimized));
    if (!function || !(code = calloc(1, sizeof *code)))
        return code;
    code->function = function;
    /* Where Maglev has runs at all, they give a loop that it has peeled the line of its head. */
    if (!is_maglevs(reader, found.object))
        v8_runs_read(reader, v8_word(reader, found.object, constants->code_details + 8), &code->runs);
    read_inlined(reader, v8_item(reader, details, constants->inlinings), code);
    code->needs_exits = !code->runs.count && v8_small(v8_item(reader, details, INLINED_COUNT)) > 0;
    if (!code->runs.count)
        v8_exits_read(reader, found.object, found.start, details, &code->exits);
    if (reader->is_shaken || details != v8_word(reader, found.object, constants->code_details) ||
        !table_put(&naming->vm->codes, key, (uintptr_t)code)) {
        free_code(code);
        return NULL;
    }
    naming->vm->bytes += OVERHEAD + code->exits.size + code->exits.list.capacity * sizeof(struct v8_exit) +
                         code->runs.capacity * sizeof *code->runs.items +
                         code->inlined_count * sizeof *code->inlined;
    return code;
}

/* This and the next return how many frames there are; 0 if one could not be read. */
static size_t list_exit(const struct v8_naming *naming, const struct code *code, uint64_t details,
                        uint64_t offset, struct store_frame frames[V8_MAX_INLINED])
{
    struct v8_reader *reader = naming->reader;
    struct v8_exit_frame listed[V8_MAX_INLINED];
    size_t count = v8_exits_frames(&code->exits, offset, listed, V8_MAX_INLINED);
    uint64_t literals = v8_item(reader, details, reader->constants->literals);
    for (size_t i = 0; i < count; i++) {
        struct v8_function *function = v8_functions_at(naming, v8_item(reader, literals, listed[i].literal));
        if (!function || (!i && function->number != code->function->number))
            return 0;
        uint32_t place = (uint32_t)listed[i].offset + (uint32_t)reader->constants->bytecode - 1;
        frames[count - 1 - i] = v8_function_frame(function, v8_function_place(naming, function, place));
    }
    return count;
}

static size_t list_frames(const struct v8_naming *naming, struct code *code, uint64_t details,
                          uint64_t offset, struct store_frame frames[V8_MAX_INLINED])
{
    struct v8_reader *reader = naming->reader;
    struct v8_position position = v8_runs_find(&code->runs, offset);
    size_t count = code->exits.list.count ? list_exit(naming, code, details, offset, frames) : 0;
    if (count || code->needs_exits)
        return count;
    while (position.inlining >= 0) {
        if ((size_t)position.inlining >= code->inlined_count || count + 1 == V8_MAX_INLINED)
            return 0;
        struct inlined *inlined = &code->inlined[position.inlining];
        if (!inlined->function && inlined->literal < 0)
            inlined->function = code->function;
        else if (!inlined->function)
            inlined->function =
                v8_functions_at(naming, v8_item(reader, v8_item(reader, details, reader->constants->literals),
                                                inlined->literal));
        if (!inlined->function)
            return 0;
        frames[count++] = v8_function_frame(inlined->function, position.source);
        position = inlined->call;
    }
    frames[count++] = v8_function_frame(code->function, position.source);
    return count;
}

static enum v8_code_kind other_kind(struct v8_reader *reader, uint64_t object)
{
    int32_t flags = reader->constants->code_flags;
    return (v8_word(reader, object, flags) & KIND_BITS) == (reader->constants->major < 14 ? 3 : 4)
               ? V8_PATTERN
               : V8_OTHER_CODE;
}

const struct v8_place *v8_code_place(const struct v8_naming *naming, uint64_t pc, bool is_return,
                                     uint16_t print, const struct v8_function *function)
{
    static const struct v8_place none = {V8_NO_CODE, 0, NULL, 0};
    struct v8_reader *reader = naming->reader;
    uint64_t key = hash_mix(hash_mix(function ? function->number : 0, pc), 2U * print + is_return);
    struct v8_place *place = table_pointer(table_get(&naming->vm->places, key)), head = none;
    if (place)
        return place;
    struct store_frame frames[V8_MAX_INLINED];
    struct found_code found = find_code(naming, pc - is_return);
    reader->is_shaken = false;
    uint64_t details = v8_word(reader, found.object, reader->constants->code_details);
    struct code *code = NULL;
    if (v8_type(reader, details) == reader->constants->bytecode_type)
        head.kind = V8_BASELINE;
    else if ((code = find_optimized(naming, found, details)))
        head = (struct v8_place){V8_OPTIMIZED, 0, code->function, 0};
    else if (found.object)
        head.kind = other_kind(reader, found.object);
    if (head.kind == V8_BASELINE && function && details == v8_bytecode(reader, function->shared))
        head.offset = v8_baseline_offset(reader, naming->sizes, found.object, pc - is_return - found.start);
    if (code) {
        uint64_t offset = is_return ? v8_exits_original(reader, details, found.start, pc - found.start) - 1
                                    : pc - found.start;
        head.count = list_frames(naming, code, details, offset, frames);
    }
    if (reader->is_shaken || v8_code_print(reader, pc) != print)
        return &none;
    if (!(place = malloc(sizeof *place + head.count * sizeof *frames)) ||
        !table_put(&naming->vm->places, key, (uintptr_t)place)) {
        free(place);
        return &none;
    }
    *place = head;
    memcpy(place->frames, frames, head.count * sizeof *frames);
    naming->vm->bytes += OVERHEAD + head.count * sizeof *frames;
    return place;
}

void v8_code_clear(struct v8_vm *vm)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&vm->codes, &cursor));)
        free_code(table_pointer(slot->value));
    cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&vm->places, &cursor));)
        free(table_pointer(slot->value));
    table_clear(&vm->codes);
    table_clear(&vm->places);
}
