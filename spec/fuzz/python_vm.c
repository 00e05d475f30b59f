/*
 * A CPython's memory. The first byte picks the version. A sound thread of it is laid out, and then the
 * input's pairs of a place and a value damage that. The same bytes also pass for a section, a source, each
 * kind of line table, a table of offsets and a file with built-in functions.
 */
#include "input.h"

#include "runtime/python/chain.h"
#include "runtime/python/generated/python310.h"
#include "runtime/python/generated/python311.h"
#include "runtime/python/generated/python312.h"
#include "runtime/python/generated/python38.h"
#include "runtime/python/methods.h"
#include "runtime/python/offsets.h"
#include "runtime/python/scopes.h"

extern const struct runtime python_runtime;

#define BASE 0x100000
/* Each has 256 bytes. The first three are the native stack. */
enum {
    C_FRAME,
    OUTER_C_FRAME,
    SHIM,
    RUNTIME,
    INTERPRETER,
    STATE,
    FRAME,
    CALLER,
    CODE,
    TYPE,
    TEXT,
    LINES,
    PARTS
};
#define AT(part) (BASE + 256ULL * (part))

static uint8_t memory[BLOCK_BYTES];

static void put(int part, size_t offset, uint64_t value)
{
    memcpy(&memory[256UL * (size_t)part + offset], &value, sizeof value);
}

static void lay_out(const struct py_layout *layout)
{
    memset(memory, 0, sizeof memory);
    put(RUNTIME, 0, AT(INTERPRETER));
    put(INTERPRETER, layout->interpreter.states, AT(STATE));
    put(STATE, layout->state.c_frame, AT(C_FRAME));
    put(STATE, layout->state.frame, AT(FRAME));
    put(STATE, layout->state.interpreter, AT(INTERPRETER));
    put(STATE, layout->state.thread, AT(RUNTIME));
    put(C_FRAME, layout->c_frame.frame, AT(FRAME));
    put(C_FRAME, layout->c_frame.previous, AT(OUTER_C_FRAME));
    put(SHIM, layout->frame.mark, PY_FIRST_SHIM_OWNER);
    put(FRAME, layout->frame.previous, AT(CALLER));
    put(CALLER, layout->frame.previous, layout->family == PY_SHIMS ? AT(SHIM) : 0);
    for (int frame = FRAME; frame <= CALLER; frame++) {
        put(frame, layout->frame.code, AT(CODE));
        put(frame, layout->frame.pc, layout->code.bytecode ? AT(CODE) + layout->code.bytecode : 0);
    }
    put(CODE, layout->length - 8, AT(TYPE));
    put(CODE, layout->length, 1);
    put(CODE, layout->code.name, AT(TEXT));
    put(CODE, layout->code.file, AT(TEXT));
    put(CODE, layout->code.first_line, 1);
    put(CODE, layout->code.lines, AT(LINES));
    put(TYPE, layout->length + 8, AT(TEXT) + layout->string.ascii);
    put(TEXT, layout->string.length, 4);
    put(TEXT, layout->string.state, (1ULL | PY_IS_COMPACT | PY_IS_ASCII) << layout->string.state_shift);
    put(TEXT, layout->string.ascii, 0x65646f63);
    put(LINES, layout->length, 2);
    put(LINES, layout->bytes, 0x80);
}

static void name(void *workspace, struct vm *vm, struct vm_section section, const struct thread_view *thread,
                 bool must_fit)
{
    static struct weaving weaving;
    static struct store_frame woven[MAX_WOVEN_FRAMES];
    const struct store_frame frames[3] = {{vm->image, 0, 0}, {vm->image, 0, 0}, {0}};
    struct functions functions = {0};
    weave_begin(
        &weaving, &functions,
        (struct native_stack){thread->frames, frames, thread->count, true, thread->stack_pointers, 0});
    weaving.frame_kind = "python";
    python_runtime.name(workspace, vm, section, &weaving);
    if (must_fit && !weaving.has_frames)
        abort();
    weave_finish(&weaving, RUNTIME_MIXED, woven);
    functions_free(&functions);
}

static void walk(const struct py_layout *layout, const uint8_t *data, size_t size, struct vm_section any)
{
    static void *workspace;
    static uint32_t number;
    workspace = workspace ? workspace : calloc(1, python_runtime.workspace_size);
    lay_out(layout);
    input_damage(memory, sizeof memory, BASE, PARTS, data, size);
    struct saved_part part = {BASE, sizeof memory, memory};
    struct process process = {.reader = {.pid = NO_SUCH_PID, .parts = &part, .part_count = 1}};
    struct py_build build = {
        {&python_runtime, {0, 1}, NULL}, {(int64_t)AT(RUNTIME), 0, 1, *layout}, {0}, NULL};
    struct vm vm = {
        &build.file, &process,
        &(struct image){.kind = IMAGE_UNREADABLE, .rules.object = &(struct object){.name = "python"}},
        .place.number = ++number};
    __u64 regs[UW_REGISTERS] = {
        [UW_SP] = BASE, [UW_PC] = size % 2 ? 1000 : 0, [UW_FIRST_PRESERVED] = AT(CALLER)};
    struct thread_view thread = {
        &process.reader, regs, NULL, (__u64[3]){0}, (__u64[]){BASE, AT(SHIM), AT(RUNTIME)}, 3, false};
    if (!python_runtime.attach(&vm))
        abort();
    struct vm_section section = python_runtime.walk(workspace, &vm.place, &vm.settings, &thread);
    if (section.count > MAX_SECTION_WORDS)
        abort();
    name(workspace, &vm, section, &thread, size == 1);
    name(workspace, &vm, any, &thread, false);
    python_runtime.detach(&vm);
}

static void parse(const uint8_t *data, size_t size, const void *words)
{
    py_scopes scopes = {0};
    py_scopes_parse(words, &scopes);
    free(py_scopes_qualify(&scopes, size % 2 ? "<lambda>" : "f", (uint32_t)size % 8));
    py_scopes_free(&scopes);
    for (int format = PY_LINE_STEPS; format <= PY_LOCATIONS; format++) {
        line_runs runs = {0};
        py_lines_decode(cursor_over(data, size), (enum py_line_format)format, 1, 0, &runs);
        py_lines_find(&runs, (uint32_t)size);
        free(runs.items);
    }
    struct py_layout layout;
    if (offsets_parse(words, size / 8, &layout) &&
        (layout.frame.size > PY_OBJECT_SIZE || layout.code.size > PY_OBJECT_SIZE))
        abort();
    struct error error;
    struct object *object =
        size > 4 && *data == 0x7f ? object_from_fd(input_file(data, size), -1, "input", &error) : NULL;
    struct sections *file = object ? sections_open(object) : NULL;
    if (file) {
        struct table names = {0};
        py_methods_read(file, &names);
        py_methods_free(&names);
        free(py_detect(&(struct file_search){.file = file}));
        sections_close(file);
    }
    object_unref(object);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct py_layout *const layouts[] = {&layout_python38, &layout_python310, &layout_python311,
                                                      &layout_python312};
    __u64 *words = calloc(1, size + 1);
    if (size) {
        memcpy(words, data, size);
        walk(layouts[*data % ARRAY_LENGTH(layouts)], data, size,
             (struct vm_section){words, size / 8 < MAX_SECTION_WORDS ? size / 8 : 0});
        parse(data, size, words);
    }
    free(words);
    return 0;
}
