#include "runtime/v8/build.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "object/elf/symbols.h"

#define PREFIX "v8dbg_"
#define OLDEST 10
#define NEWEST 14
#define LONGEST_NAMES (64 << 20)
#define AT(member) offsetof(struct v8_constants, member)

/* A name ends with its field's type, which changes more often than the field. */
static const struct wanted {
    const char *pattern;
    size_t place;
    bool is_optional;
} wanted[] = {
    {"SmiShiftSize", AT(small_shift), false},
    {"off_fp_function", AT(closure_slot), false},
    {"off_fp_bytecode_array", AT(bytecode_slot), false},
    {"off_fp_bytecode_offset", AT(offset_slot), false},
    {"class_Map__instance_type__*", AT(map_type), false},
    {"class_JSFunction__shared__*", AT(shared), false},
    {"class_SharedFunctionInfo__name_or_scope_info__*", AT(name), false},
    {"class_SharedFunctionInfo__script_*", AT(script), false},
    {"class_SharedFunctionInfo__flags__*", AT(flags), false},
    {"class_Script__source__*", AT(script_source), false},
    {"class_Script__name__*", AT(script_name), false},
    {"class_Script__line_ends__*", AT(script_lines), false},
    {"scopeinfo_idx_first_vars", AT(first_local), false},
    {"scopeinfo_idx_ncontextlocals", AT(local_count), false},
    {"class_BytecodeArray__data__*", AT(bytecode), false},
    {"class_BytecodeArray__wrapper__*", AT(bytecode_wrapper), true},
    {"class_Code__instruction_stream__*", AT(code_stream), true},
    {"class_Code__instruction_start__*", AT(code_start), true},
    {"class_Code__instruction_size__*", AT(code_size), true},
    {"class_Code__flags__*", AT(code_flags), true},
    {"CodeKindBaseline", AT(baseline_kind), true},
    {"class_InstructionStream__instruction_start__*", AT(stream_start), true},
    {"DeoptimizationDataLiteralArrayIndex", AT(literals), true},
    {"DeoptimizationDataOptimizationIdIndex", AT(optimization), true},
    {"DeoptimizationData*SharedFunctionInfo*Index", AT(optimized), true},
    {"DeoptimizationDataInliningPositionsIndex", AT(inlinings), true},
    {"type_SharedFunctionInfo__*", AT(shared_type), false},
    {"type_Script__*", AT(script_type), false},
    {"type_ScopeInfo__*", AT(scope_type), false},
    {"type_BytecodeArray__*", AT(bytecode_type), false},
    {"type_Code__*", AT(code_type), false},
    {"type_InstructionStream__*", AT(stream_type), true},
    {"type_ByteArray__*", AT(bytes_type), false},
    {"type_TrustedByteArray__*", AT(trusted_bytes_type), true},
};

static int32_t *constant_at(struct v8_constants *constants, size_t place)
{
    return (int32_t *)((char *)constants + place);
}

/* One that is 0 may have no bytes in the file. */
static int32_t read_constant(struct object *object, const struct symbol *symbol)
{
    int32_t value = 0;
    object_read(object, symbol->start, &value, sizeof value);
    return value;
}

static void read_constants(struct elf_section *table, struct v8_constants *constants)
{
    struct symbol symbol;
    bool is_of_thread;
    memset(constants, 0xff, sizeof *constants);
    for (size_t cursor = 0; symbols_next_variable(table, &cursor, &symbol, &is_of_thread);) {
        if (strcmp(symbol.name, "_ZN2v88internal7Version6major_E") == 0)
            constants->major = read_constant(table->file->object, &symbol);
        for (size_t i = 0; i < ARRAY_LENGTH(wanted) && strncmp(symbol.name, PREFIX, strlen(PREFIX)) == 0;
             i++) {
            if (fnmatch(wanted[i].pattern, symbol.name + strlen(PREFIX), 0) == 0)
                *constant_at(constants, wanted[i].place) = read_constant(table->file->object, &symbol);
        }
    }
}

/* What a version leaves out, or gives wrongly, is as that version's source has it. */
static bool complete(struct v8_constants *all)
{
    if (all->major == 10) {
        all->stream_start = all->code_start;
        all->stream_type = all->code_type;
        all->literals = 2, all->optimization = 5, all->optimized = 6, all->inlinings = 7;
    } else if (all->major == 11) {
        all->code_flags = 48;
    }
    all->code_details = all->major < 12 ? 16 : 8;
    for (size_t i = 0; i < ARRAY_LENGTH(wanted); i++) {
        if (!wanted[i].is_optional && *constant_at(all, wanted[i].place) == V8_ABSENT)
            return false;
    }
    return all->major >= OLDEST && all->major <= NEWEST && all->closure_slot == -16 &&
           all->bytecode_slot == -32 && all->offset_slot == -40 && all->flags > 0 &&
           all->flags + 8 <= V8_SHARED_BYTES && all->stream_start > 0 && all->stream_type > 0 &&
           all->literals > 0 && all->optimization > 0 && all->optimized > 0 && all->inlinings > 0;
}

static struct code_range find_collector(struct elf_section *table)
{
    static const char name[] = "_ZN2v88internal4Heap24PerformGarbageCollectionE";
    struct symbols symbols;
    struct symbol symbol;
    struct code_range found = {0};
    symbols_load(&symbols, table);
    for (size_t i = 0; i < symbols.ranges.count; i++) {
        if (symbols_get(&symbols, i, &symbol) && strncmp(symbol.name, name, strlen(name)) == 0 &&
            symbol.size > found.size)
            found = (struct code_range){symbol.start, symbol.size};
    }
    symbols_free(&symbols);
    return found;
}

bool v8_is_collector(struct v8_build *build, struct object *object, uint64_t address)
{
    struct sections *file = build->has_collector ? NULL : sections_open(object);
    if (file) {
        if (!(build->collector = find_collector(sections_find(file, ".dynsym"))).size)
            build->collector = find_collector(sections_find(file, ".symtab"));
        sections_close(file);
    }
    build->has_collector = true;
    return range_has(build->collector, address);
}

static void find_sizes(struct elf_section *table, struct v8_sizes *sizes)
{
    struct symbol symbol;
    bool is_of_thread;
    for (size_t cursor = 0; !sizes->count && symbols_next_variable(table, &cursor, &symbol, &is_of_thread);) {
        if (symbol.size <= sizeof sizes->bytes &&
            strcmp(symbol.name, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE") == 0 &&
            object_read(table->file->object, symbol.start, sizes->bytes, symbol.size) > 0)
            sizes->count = symbol.size / V8_WIDTHS;
    }
}

const struct v8_sizes *v8_sizes_of(struct v8_build *build, struct object *object)
{
    struct sections *file = build->has_sizes ? NULL : sections_open(object);
    if (file) {
        find_sizes(sections_find(file, ".dynsym"), &build->sizes);
        find_sizes(sections_find(file, ".symtab"), &build->sizes);
        sections_close(file);
    }
    build->has_sizes = true;
    return &build->sizes;
}

bool v8_is_builtin(struct v8_build *build, struct object *object, uint64_t address)
{
    uint64_t known = table_get(&build->has_rules, address);
    if (!known)
        table_put(&build->has_rules, address, known = function_at(object, address).size ? 2 : 1);
    return known == 1;
}

struct vm_file *v8_detect(struct file_search *search)
{
    static const char sign[] = "8dbg_off_fp_function";
    struct elf_section *table = sections_find(search->file, ".dynsym");
    struct cursor names =
        section_bytes(table ? sections_at(table->file, table->link) : NULL, 0, LONGEST_NAMES);
    bool is_there =
        table && !names.failed && memmem(names.at, (size_t)(names.end - names.at), sign, sizeof sign);
    struct v8_build *build = is_there ? calloc(1, sizeof *build) : NULL;
    if (!build)
        return NULL;
    struct v8_constants *all = &build->constants;
    read_constants(table, all);
    build->file.interpreter.start = search->code->address;
    build->file.problem = !complete(all)           ? "unknown version of V8"
                          : all->small_shift != 31 ? "V8 was built with compressed pointers"
                                                   : NULL;
    build->layout = (struct v8_layout){.shared = (__u16)all->shared,
                                       .shared_size = (__u16)(all->flags + 8),
                                       .script = (__u16)all->script,
                                       .literal_id = (__u16)(all->flags + 4),
                                       .script_id = (__u16)(all->script_lines + 8),
                                       .map_type = (__u16)all->map_type,
                                       .shared_type = (__u16)all->shared_type};
    return &build->file;
}
