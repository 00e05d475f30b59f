#include "runtime/python/build.h"

#include <stdlib.h>

#include "object/elf/symbols.h"
#include "runtime/python/generated/python310.h"
#include "runtime/python/generated/python311.h"
#include "runtime/python/generated/python312.h"
#include "runtime/python/generated/python38.h"
#include "runtime/python/generated/python39.h"
#include "runtime/python/offsets.h"

#define LOOP_NAME "_PyEval_EvalFrameDefault"
#define OLD_LOOP_NAME "PyEval_EvalFrameEx"
#define LONGEST_NAMES (64 << 20)
#define UNKNOWN "unknown version of Python"

/* What a file's symbols say. */
struct signs {
    struct code_range loop, old_loop;
    uint64_t runtime, version, functions[CHANNEL_FUNCTIONS];
    unsigned minor; /* of a version that does not give its own, by the functions that it has */
    bool traces_references;
};

static bool mentions_loop(struct elf_section *table)
{
    struct cursor names =
        section_bytes(table ? sections_at(table->file, table->link) : NULL, 0, LONGEST_NAMES);
    return !names.failed &&
           memmem(names.at, (size_t)(names.end - names.at), OLD_LOOP_NAME, sizeof OLD_LOOP_NAME);
}

/* A host that exports nothing can have a vast table, so that is read only if its Python has shown itself. */
static struct elf_section *find_symbols(struct sections *file)
{
    struct elf_section *exported = sections_find(file, ".dynsym");
    if (mentions_loop(exported))
        return exported;
    return sections_find(file, ".PyRuntime") ? sections_find(file, ".symtab") : NULL;
}

static void read_functions(struct elf_section *table, struct signs *signs)
{
    static const char *const newcomers[] = {
        [8] = "PyConfig_InitPythonConfig", [9] = "PyFrame_GetBack", [10] = "PyIter_Send"};
    static const char *const called[] = {[FOR_OWN_STATE] = "PyGILState_GetThisThreadState",
                                         [FOR_HOLDS_LOCK] = "PyGILState_Check",
                                         [FOR_IS_ENDING] = "Py_IsFinalizing"};
    struct symbols symbols;
    struct symbol symbol;
    symbols_load(&symbols, table);
    for (size_t i = 0; i < symbols.ranges.count; i++) {
        if (!symbols_get(&symbols, i, &symbol))
            continue;
        if (strcmp(symbol.name, LOOP_NAME) == 0)
            signs->loop = (struct code_range){symbol.start, symbol.size};
        else if (strcmp(symbol.name, OLD_LOOP_NAME) == 0)
            signs->old_loop = (struct code_range){symbol.start, symbol.size};
        for (size_t at = 0; at < CHANNEL_FUNCTIONS; at++) { /* the last was private up to 3.12 */
            if (strcmp(symbol.name + (at == FOR_IS_ENDING && *symbol.name == '_'), called[at]) == 0)
                signs->functions[at] = symbol.start;
        }
        signs->traces_references |= strcmp(symbol.name, "PyModule_Create2TraceRefs") == 0;
        for (unsigned minor = signs->minor; minor < ARRAY_LENGTH(newcomers); minor++)
            signs->minor =
                newcomers[minor] && strcmp(symbol.name, newcomers[minor]) == 0 ? minor : signs->minor;
    }
    symbols_free(&symbols);
}

static void read_variables(struct elf_section *table, struct signs *signs)
{
    struct symbol symbol;
    bool is_of_thread;
    for (size_t cursor = 0; symbols_next_variable(table, &cursor, &symbol, &is_of_thread);) {
        if (strcmp(symbol.name, "_PyRuntime") == 0)
            signs->runtime = symbol.start;
        else if (strcmp(symbol.name, "Py_Version") == 0)
            object_read(table->file->object, symbol.start, &signs->version, sizeof signs->version);
    }
}

/* Returns why there is none, or NULL. */
static const char *find_layout(const struct object *object, const struct signs *signs,
                               struct py_layout *layout)
{
    static const struct py_layout *const known[] = {
        [8] = &layout_python38, &layout_python39, &layout_python310, &layout_python311, &layout_python312};
    uint64_t minor = signs->version ? (signs->version >> 16) - 0x300 : signs->minor, table[MAX_OFFSETS];
    if (!signs->loop.size || !signs->runtime || minor < 8)
        return "Python before 3.8 is not supported";
    if (minor >= ARRAY_LENGTH(known))
        return offsets_parse(table, object_read(object, signs->runtime, table, sizeof table) / 8, layout)
                   ? NULL
                   : UNKNOWN;
    *layout = *known[minor];
    return signs->traces_references ? "Python was built to trace references" : NULL;
}

/* A tool that reorders code after linking spreads it over more sections than .text. */
static struct code_range all_code(const struct object *object)
{
    uint64_t start = UINT64_MAX, end = 0;
    for (size_t i = 0; i < object->segments.count; i++) {
        const struct segment *segment = &object->segments.items[i];
        if (segment->executable) {
            start = segment->address < start ? segment->address : start;
            end = segment->address + segment->size > end ? segment->address + segment->size : end;
        }
    }
    return (struct code_range){start, end - start};
}

struct vm_file *py_detect(struct file_search *search)
{
    struct elf_section *table = find_symbols(search->file);
    struct signs signs = {0};
    read_functions(table, &signs);
    bool is_there = signs.loop.size || signs.old_loop.size;
    struct py_build *build =
        is_there || sections_find(search->file, ".PyRuntime") ? calloc(1, sizeof *build) : NULL;
    if (!build)
        return NULL;
    read_variables(table, &signs);
    struct py_settings *settings = &build->settings;
    struct code_range code = all_code(search->file->object);
    build->file.interpreter = signs.loop.size ? signs.loop : signs.old_loop;
    build->file.problem =
        is_there ? find_layout(search->file->object, &signs, &settings->layout) : "interpreter not found";
    settings->interpreters = (int64_t)(signs.runtime + settings->layout.interpreters - signs.loop.start);
    settings->code = (int64_t)(code.start - signs.loop.start);
    settings->code_size = code.size;
    memcpy(build->functions, signs.functions, sizeof signs.functions);
    return &build->file;
}
