/*
 * A V8's heap. A sound frame of optimized code that has inlined a function is laid out, and then the input's
 * pairs of a place and a value damage that. The same bytes also pass for a section, and for the lists of
 * exits.
 */
#include "input.h"

#include "runtime/v8/baseline.h"
#include "runtime/v8/code.h"
#include "runtime/v8/exits.h"

extern const struct runtime v8_runtime;

#define BASE 0x100000
/* Each has 256 bytes. */
enum {
    STACK,
    MAPS,
    CLOSURE,
    SHARED,
    SCOPE,
    SCRIPT,
    TEXT,
    PAIR,
    BYTECODE,
    STREAM,
    CODE,
    DETAILS,
    RUNS,
    INLININGS,
    STEPS,
    BASELINE,
    PARTS
};
enum {
    META_TYPE,
    TEXT_TYPE,
    PAIR_TYPE,
    SHARED_TYPE,
    SCRIPT_TYPE,
    SCOPE_TYPE,
    BYTECODE_TYPE,
    CODE_TYPE,
    STREAM_TYPE,
    BYTES_TYPE,
    TYPES
};
#define AT(part) (BASE + 256ULL * (part))
#define OBJECT(part) (AT(part) + 1)
#define MAP(type) (OBJECT(MAPS) + 16ULL * (type))
#define SMALL(number) ((uint64_t)(number) << 32)

static uint8_t memory[BLOCK_BYTES];

static const struct v8_constants constants = {.major = 13,
                                              .bytecode_slot = -32,
                                              .map_type = 12,
                                              .shared = 8,
                                              .name = 16,
                                              .script = 24,
                                              .flags = 32,
                                              .script_source = 8,
                                              .script_name = 16,
                                              .first_local = 5,
                                              .local_count = 2,
                                              .bytecode = 64,
                                              .code_size = 24,
                                              .code_flags = 32,
                                              .code_details = 8,
                                              .stream_start = 32,
                                              .baseline_kind = 10,
                                              .literals = 3,
                                              .optimization = 6,
                                              .optimized = 7,
                                              .inlinings = 8,
                                              .shared_type = 200 + SHARED_TYPE,
                                              .script_type = 200 + SCRIPT_TYPE,
                                              .scope_type = 200 + SCOPE_TYPE,
                                              .bytecode_type = 200 + BYTECODE_TYPE,
                                              .code_type = 200 + CODE_TYPE,
                                              .stream_type = 200 + STREAM_TYPE,
                                              .bytes_type = 200 + BYTES_TYPE};
static const struct v8_layout layout = {8, 40, 24, 36, 32, 12, 200 + SHARED_TYPE};

static void put(int part, size_t offset, uint64_t value)
{
    memcpy(&memory[256UL * (size_t)part + offset], &value, sizeof value);
}

static void lay_out(void)
{
    const struct {
        int part;
        size_t offset;
        uint64_t value;
    } words[] = {
        {STACK, 8, OBJECT(BYTECODE)},
        {STACK, 24, OBJECT(CLOSURE)},
        {STACK, 32, OBJECT(CLOSURE)},
        {CLOSURE, 8, OBJECT(SHARED)},
        {SHARED, 0, MAP(SHARED_TYPE)},
        {SHARED, 8, OBJECT(BYTECODE)},
        {SHARED, 16, OBJECT(SCOPE)},
        {SHARED, 24, OBJECT(SCRIPT)},
        {SHARED, 32, SMALL(1)},
        {SCOPE, 0, MAP(SCOPE_TYPE)},
        {SCOPE, 40, SMALL(8)},
        {SCOPE, 48, OBJECT(TEXT)},
        {SCRIPT, 0, MAP(SCRIPT_TYPE)},
        {SCRIPT, 8, OBJECT(PAIR)},
        {SCRIPT, 16, OBJECT(TEXT)},
        {TEXT, 0, MAP(TEXT_TYPE)},
        {TEXT, 8, SMALL(4)},
        {TEXT, 16, 0x0a0d6261},
        {PAIR, 0, MAP(PAIR_TYPE)},
        {PAIR, 8, SMALL(8)},
        {PAIR, 16, OBJECT(TEXT)},
        {PAIR, 24, OBJECT(TEXT)},
        {BYTECODE, 0, MAP(BYTECODE_TYPE)},
        {BYTECODE, 8, SMALL(16)},
        {BYTECODE, 24, OBJECT(RUNS)},
        {STREAM, 0, MAP(STREAM_TYPE)},
        {STREAM, 8, OBJECT(CODE)},
        {STREAM, 48, 0x840f},
        {CODE, 0, MAP(CODE_TYPE)},
        {CODE, 8, OBJECT(DETAILS)},
        {CODE, 16, OBJECT(RUNS)},
        {CODE, 24, 64 | SMALL(64)},
        {DETAILS, 0, MAP(META_TYPE)},
        {DETAILS, 8, SMALL(15)},
        {DETAILS, 16, OBJECT(STEPS)},
        {DETAILS, 24, SMALL(1)},
        {DETAILS, 40, OBJECT(DETAILS)},
        {DETAILS, 72, OBJECT(SHARED)},
        {DETAILS, 80, OBJECT(INLININGS)},
        {DETAILS, 128, SMALL(22)},
        {RUNS, 0, MAP(BYTES_TYPE)},
        {RUNS, 8, SMALL(6)},
        {RUNS, 16, 0x108080808800},
        {INLININGS, 0, MAP(BYTES_TYPE)},
        {INLININGS, 8, SMALL(16)},
        {INLININGS, 16, 4},
        {INLININGS, 24, 7},
        {STEPS, 0, MAP(BYTES_TYPE)},
        {STEPS, 8, SMALL(9)},
        {STEPS, 16, 0x000e00010202000e},
        {BASELINE, 8, OBJECT(BYTECODE)},
        {BASELINE, 16, OBJECT(BASELINE) + 32},
        {BASELINE, 32, MAP(BYTES_TYPE)},
        {BASELINE, 40, SMALL(9)},
        {BASELINE, 48, 0x0202020202020202},
    };
    memset(memory, 0, sizeof memory);
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        put(words[i].part, words[i].offset, words[i].value);
    for (size_t type = 0; type < TYPES; type++) {
        put(MAPS, 16 * type, MAP(META_TYPE));
        put(MAPS, 16 * type + 8, SMALL(type == TEXT_TYPE ? 8 : type == PAIR_TYPE ? 9 : 200 + type));
    }
}

static void name(void *workspace, struct vm *vm, struct vm_section section, const struct thread_view *thread,
                 bool must_fit)
{
    static struct weaving weaving;
    static struct store_frame woven[MAX_WOVEN_FRAMES];
    static struct image generated = {.kind = IMAGE_GENERATED};
    const struct store_frame frames[2] = {{&generated, 0, 0}, {0}};
    struct functions functions = {0};
    weave_begin(&weaving, &functions,
                (struct native_stack){thread->frames, frames, 2, true, thread->stack_pointers, 0});
    weaving.frame_kind = "javascript";
    v8_runtime.name(workspace, vm, section, &weaving);
    if (weave_finish(&weaving, RUNTIME_ONLY, woven) != 2 && must_fit)
        abort();
    if (must_fit && !weaving.has_frames)
        abort();
    functions_free(&functions);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void *workspace;
    static uint32_t number;
    workspace = workspace ? workspace : calloc(1, v8_runtime.workspace_size);
    lay_out();
    input_damage(memory, sizeof memory, BASE, PARTS, data, size);
    struct saved_part part = {BASE, sizeof memory, memory};
    struct process process = {.reader = {.pid = NO_SUCH_PID, .parts = &part, .part_count = 1}};
    struct v8_build build = {.file.runtime = &v8_runtime,
                             .constants = constants,
                             .layout = layout,
                             .has_sizes = true,
                             .sizes = {4, {1, 1, 2, 1, 1, 1, 3, 1, 1, 1, 5, 1}}};
    struct vm vm = {&build.file, &process, &(struct image){.kind = IMAGE_UNREADABLE},
                    .place.number = ++number};
    __u64 regs[UW_REGISTERS] = {[UW_SP] = BASE, [UW_PC] = AT(STREAM) + 40 + (size > 1 ? *data : 0)};
    struct thread_view thread = {&process.reader,
                                 regs,
                                 &(struct stack_copy){{{BASE, 256, memory}}, .count = 1},
                                 (__u64[2]){regs[UW_PC]},
                                 (__u64[]){BASE, BASE + 56},
                                 2,
                                 false};
    if (!v8_runtime.attach(&vm))
        abort();
    name(workspace, &vm, v8_runtime.walk(workspace, &vm.place, &vm.settings, &thread), &thread, size < 2);
    name(workspace, &vm, v8_runtime.walk_late(workspace, &vm, &thread, false), &thread, false);
    __u64 *words = calloc(1, size + 8);
    memcpy(words, data, size);
    name(workspace, &vm, (struct vm_section){words, size / 8 < MAX_SECTION_WORDS ? size / 8 : 0}, &thread,
         false);
    struct v8_exit_frame frames[4];
    struct v8_exits exits = {{&(struct v8_exit){1, size ? *data % 16U : 0}, 1, 1}, (uint8_t *)words, size};
    v8_exits_frames(&exits, 0, frames, ARRAY_LENGTH(frames));
    free(words);
    if (!v8_baseline_offset(workspace, &build.sizes, OBJECT(BASELINE), 3) && size < 2)
        abort();
    v8_runtime.detach(&vm);
    return 0;
}
