/*
 * A JVM's memory. A sound stack of compiled and interpreted frames, with more in a chunk, is laid out, and
 * then the input's pairs of a place and a value damage that. The same bytes also pass for a section.
 */
#include "input.h"

#include "runtime/hotspot/reading.h"
#include "runtime/weave.h"

extern const struct runtime hotspot_runtime;

#define BASE 0x100000
#define SOUND_FRAMES 10
/* Each has 256 bytes. The code cache is from BLOB to INTERPRETER, whose second half is a stub. */
enum {
    STACK,
    VARIABLES,
    HEAP,
    MAP,
    BLOB,
    CODE,
    INTERPRETER,
    METHOD,
    CONSTANTS,
    POOL,
    SYMBOL,
    OFFSETS,
    CHUNK,
    PARTS
};
#define AT(part) (BASE + 256ULL * (part))

static uint8_t memory[BLOCK_BYTES];

static const struct hs_details details = {.layout = {.heaps = (int64_t)AT(VARIABLES),
                                                     .interpreter = (int64_t)AT(VARIABLES) + 8,
                                                     .call_return = (int64_t)AT(VARIABLES) + 16,
                                                     .array_length = 24,
                                                     .array_items = 32,
                                                     .heap_end = 8,
                                                     .heap_map = 16,
                                                     .heap_shift = 24,
                                                     .queue_start = 48,
                                                     .queue_size = 56,
                                                     .block_size = 16,
                                                     .block_is_used = 8,
                                                     .header_size = 8,
                                                     .frame_size = 12,
                                                     .frame_complete = 16,
                                                     .code = 24,
                                                     .compiled_size = 104,
                                                     .compile_id = 32,
                                                     .method = 40,
                                                     .original_pc = 48,
                                                     .deoptimizer = 56,
                                                     .handle_deoptimizer = 56,
                                                     .stubs = 64,
                                                     .constant_size = 16,
                                                     .name_index = 8,
                                                     .bytecode_size = 10,
                                                     .pool_size = 16,
                                                     .class_name = 8,
                                                     .symbol_length = 4,
                                                     .symbol_text = 6},
                                          .places = 72,
                                          .places_end = 76,
                                          .scopes = 80,
                                          .metadata = 88,
                                          .place_size = 8,
                                          .place_scope = 4,
                                          .method_flags = 12,
                                          .has_lines = 1,
                                          .pool_source = 8,
                                          .major = 17};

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
        {VARIABLES, 0, AT(VARIABLES)},
        {VARIABLES, 8, AT(VARIABLES)},
        {VARIABLES, 16, AT(BLOB) - 2048},
        {VARIABLES, 24, 1},
        {VARIABLES, 32, AT(VARIABLES) + 40},
        {VARIABLES, 40, AT(HEAP)},
        {VARIABLES, 48, AT(INTERPRETER)},
        {VARIABLES, 56, 128},
        {HEAP, 0, AT(BLOB)},
        {HEAP, 8, AT(METHOD)},
        {HEAP, 16, AT(MAP)},
        {HEAP, 24, 8},
        {MAP, 0, 0x0100},
        {BLOB, 8, 1},
        {BLOB, 16, AT(SYMBOL) + 6},
        {BLOB, 24, 104 | 2ULL << 32},
        {BLOB, 40, AT(CODE)},
        {BLOB, 56, AT(METHOD)},
        {BLOB, 80, 512},
        {BLOB, 88, 128 | 136ULL << 32},
        {BLOB, 96, AT(BLOB) + 160},
        {BLOB, 104, 160},
        {BLOB, 144, 40 | 1ULL << 32},
        {BLOB, 160, 0x01010001010400},
        {BLOB, 176, AT(METHOD)},
        {METHOD, 0, AT(CONSTANTS)},
        {CONSTANTS, 0, AT(POOL)},
        {CONSTANTS, 8, 1 | 4 << 16 | 1ULL << 32},
        {CONSTANTS, 20, 0x0901},
        {POOL, 0, AT(POOL) + 64},
        {POOL, 8, 1},
        {POOL, 24, AT(SYMBOL)},
        {POOL, 72, AT(SYMBOL)},
        {SYMBOL, 4, 0x622f610003},
        {STACK, 0, AT(STACK) + 96},
        {STACK, 8, AT(INTERPRETER) + 8},
        {STACK, 72, AT(METHOD)},
        {STACK, 88, AT(STACK) + 112},
        {STACK, 96, AT(STACK) + 128},
        {STACK, 104, AT(CODE) + 40},
        {STACK, 120, AT(INTERPRETER) + 200},
        {STACK, 152, AT(CHUNK)},
        {STACK, 160, AT(STACK) + 248},
        {STACK, 168, AT(INTERPRETER) + 8},
        {STACK, 224, AT(METHOD)},
        {INTERPRETER, 8, 1},
        {INTERPRETER, 16, AT(SYMBOL) + 6},
        {INTERPRETER, 24, 5ULL << 32},
        {OFFSETS, 8UL * HS_CHUNK_OWNER, 8},
        {OFFSETS, 8UL * HS_CHUNK_PARENT, 16},
        {OFFSETS, 8UL * HS_CHUNK_SP, 24},
        {OFFSETS, 8UL * HS_CHUNK_BOTTOM, 28},
        {OFFSETS, 8UL * HS_CHUNK_STACK, 32},
        {OFFSETS, 8UL * HS_ENTRY_RETURN, AT(INTERPRETER) + 200},
        {OFFSETS, 8UL * HS_THAW, AT(INTERPRETER) + 128},
        {CHUNK, 0, AT(CHUNK)}, /* it is its own continuation */
        {CHUNK, 8, AT(CHUNK)},
        {CHUNK, 24, 2 | 17ULL << 32},
        {CHUNK, 32, 12},
        {CHUNK, 40, AT(INTERPRETER) + 8},
        {CHUNK, 72, 2},
        {CHUNK, 104, AT(METHOD)},
        {CHUNK, 120, 2},
        {CHUNK, 136, AT(CODE) + 40},
    };
    memset(memory, 0, sizeof memory);
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        put(words[i].part, words[i].offset, words[i].value);
}

static void name(void *workspace, struct vm *vm, struct vm_section section, const struct stepping *stepping,
                 bool must_fit)
{
    static struct weaving weaving;
    static struct store_frame frames[MAX_USER_FRAMES], woven[MAX_WOVEN_FRAMES];
    struct functions functions = {0};
    weave_begin(&weaving, &functions,
                (struct native_stack){stepping->frames, frames, stepping->count, true, NULL, 0});
    weaving.frame_kind = "java";
    hotspot_runtime.name(workspace, vm, section, &weaving);
    if (weave_finish(&weaving, RUNTIME_MIXED, woven) < SOUND_FRAMES && must_fit)
        abort();
    functions_free(&functions);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void *workspace;
    static uint32_t number;
    static __u64 frames[MAX_USER_FRAMES], stack_pointers[MAX_USER_FRAMES];
    static struct stepping stepping;
    workspace = workspace ? workspace : calloc(1, hotspot_runtime.workspace_size);
    lay_out();
    input_damage(memory, sizeof memory, BASE, PARTS, data, size);
    struct saved_part part = {BASE, sizeof memory, memory};
    struct process process = {.reader = {.pid = NO_SUCH_PID, .parts = &part, .part_count = 1}};
    struct hs_build build = {.file.runtime = &hotspot_runtime, .has_symbols = true, .routines = AT(MAP) + 8};
    struct hs_vm *own = calloc(1, sizeof *own);
    *own = (struct hs_vm){.state = HS_UNDERSTOOD, .details = details};
    for (int i = 0; i < HS_VARIABLES; i++)
        own->details.layout.variables[i] = (__s32)AT(OFFSETS) + 8 * i;
    own->details.major += size > 1 && *data & 2 ? 4 : 0;
    struct vm vm = {&build.file, &process, .place.number = ++number, .state = own};
    struct unwind_state state = {
        .regs =
            {[UW_PC] = AT(CODE) + (size > 1 ? *data * 2U : 8), [UW_SP] = AT(STACK), [UW_FP] = AT(STACK) + 96},
        .known = UW_ALL,
        .interrupted = size < 2 || *data & 1};
    stepping = (struct stepping){&state,
                                 &(struct stack_copy){{{BASE, 256, memory}}, .count = 1},
                                 .is_still = true,
                                 .frames = frames,
                                 .stack_pointers = stack_pointers,
                                 .depth = 64};
    hotspot_runtime.step(workspace, &vm, &stepping);
    if (stepping.count > stepping.depth || stepping.word_count != HS_ENTRY_WORDS * stepping.count)
        abort();
    name(workspace, &vm, (struct vm_section){stepping.words, stepping.word_count}, &stepping, size < 2);
    __u64 *words = calloc(1, size + 8);
    memcpy(words, data, size);
    name(workspace, &vm, (struct vm_section){words, size / 8 < MAX_SECTION_WORDS ? size / 8 : 0}, &stepping,
         false);
    free(words);
    hotspot_runtime.detach(&vm);
    return 0;
}
