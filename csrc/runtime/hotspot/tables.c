#include "runtime/hotspot/tables.h"

#include <stdio.h>
#include <stdlib.h>

#include "object/elf/symbols.h"

#define OLDEST 11
#define NEWEST 25
#define FIRST_WITH_X19 20
#define MAX_ROWS_OF_TABLE 4096
#define LONGEST_NAME 64
#define PREFIX "gHotSpotVM"

static const char *const export_names[HS_EXPORTS] = {
    "Structs",
    "StructEntryArrayStride",
    "StructEntryTypeNameOffset",
    "StructEntryFieldNameOffset",
    "StructEntryIsStaticOffset",
    "StructEntryOffsetOffset",
    "StructEntryAddressOffset",
    "Types",
    "TypeEntryArrayStride",
    "TypeEntryTypeNameOffset",
    "TypeEntrySizeOffset",
    "IntConstants",
    "IntConstantEntryArrayStride",
    "IntConstantEntryNameOffset",
    "IntConstantEntryValueOffset",
};

/* Its place is a function of its own, as its interpreter is made at run time. */
struct vm_file *hs_detect(struct file_search *search)
{
    struct object *object = search->file->object;
    struct hs_build *build =
        strncmp(object->name, "libjvm.", strlen("libjvm.")) ? NULL : calloc(1, sizeof *build);
    struct elf_section *table = sections_find(search->file, ".dynsym");
    struct symbol symbol;
    bool is_of_thread;
    size_t found = 0;
    for (size_t cursor = 0; build && symbols_next_variable(table, &cursor, &symbol, &is_of_thread);) {
        for (size_t i = 0; i < HS_EXPORTS && strncmp(symbol.name, PREFIX, strlen(PREFIX)) == 0; i++) {
            if (strcmp(symbol.name + strlen(PREFIX), export_names[i]) == 0) {
                build->exports[i] = symbol.start;
                found++;
            }
        }
    }
    if (found < HS_EXPORTS) {
        free(build);
        return NULL;
    }
    build->file.interpreter.start = search->code->address;
    return &build->file;
}

/* What is read besides the details, to be added up. */
struct found {
    struct hs_details details;
    __u16 memory, map, low, high, code_offset, deoptimizer, handle_deoptimizer;
};

#define IN_LAYOUT(member) offsetof(struct found, details.layout.member)
#define IN_DETAILS(member) offsetof(struct found, details.member)
#define APART(member) offsetof(struct found, member)

/* A field is TYPE::NAME, and a size is a type's name alone. Several names may stand for one place. */
static const struct wanted {
    const char *name;
    size_t place;
    bool is_optional;
} wanted[] = {
    {"CodeCache::_heaps", IN_LAYOUT(heaps), false},
    {"AbstractInterpreter::_code", IN_LAYOUT(interpreter), false},
    {"StubRoutines::_call_stub_return_address", IN_LAYOUT(call_return), false},
    {"Abstract_VM_Version::_vm_major_version", IN_DETAILS(version), false},
    {"PerfMemory::_start", IN_DETAILS(counters), false},
    {"Universe::_collectedHeap", IN_DETAILS(heap), false},
    {"CollectedHeap::_total_collections", IN_DETAILS(collections), false},
    {"GenericGrowableArray::_len", IN_LAYOUT(array_length), false},
    {"GrowableArrayBase::_len", IN_LAYOUT(array_length), false},
    {"GrowableArray<int>::_data", IN_LAYOUT(array_items), false},
    {"CodeHeap::_memory", APART(memory), false},
    {"CodeHeap::_segmap", APART(map), false},
    {"CodeHeap::_log2_segment_size", IN_LAYOUT(heap_shift), false},
    {"VirtualSpace::_low_boundary", APART(low), false},
    {"VirtualSpace::_high_boundary", APART(high), false},
    {"StubQueue::_stub_buffer", IN_LAYOUT(queue_start), false},
    {"StubQueue::_buffer_limit", IN_LAYOUT(queue_size), false},
    {"HeapBlock", IN_LAYOUT(block_size), false},
    {"HeapBlock::Header::_used", IN_LAYOUT(block_is_used), false},
    {"CodeBlob::_name", IN_LAYOUT(blob_name), false},
    {"CodeBlob::_header_size", IN_LAYOUT(header_size), false},
    {"CodeBlob::_frame_size", IN_LAYOUT(frame_size), false},
    {"CodeBlob::_frame_complete_offset", IN_LAYOUT(frame_complete), false},
    {"CodeBlob::_code_begin", IN_LAYOUT(code), true},
    {"CodeBlob::_code_offset", APART(code_offset), true},
    {"CodeBlob::_data_offset", IN_DETAILS(blob_data), false},
    {"CodeBlob::_mutable_data", IN_DETAILS(mutable_data), true},
    {"CodeBlob::_relocation_size", IN_DETAILS(relocation_size), true},
    {"nmethod", IN_LAYOUT(compiled_size), false},
    {"nmethod::_compile_id", IN_LAYOUT(compile_id), false},
    {"nmethod::_method", IN_LAYOUT(method), false},
    {"CompiledMethod::_method", IN_LAYOUT(method), false},
    {"nmethod::_orig_pc_offset", IN_LAYOUT(original_pc), false},
    {"nmethod::_stub_offset", IN_LAYOUT(stubs), false},
    {"CompiledMethod::_deopt_handler_begin", IN_LAYOUT(deoptimizer), true},
    {"CompiledMethod::_deopt_mh_handler_begin", IN_LAYOUT(handle_deoptimizer), true},
    {"nmethod::_deopt_handler_offset", APART(deoptimizer), true},
    {"nmethod::_deopt_mh_handler_offset", APART(handle_deoptimizer), true},
    {"nmethod::_scopes_pcs_offset", IN_DETAILS(places), false},
    {"nmethod::_dependencies_offset", IN_DETAILS(places_end), true},
    {"CompiledMethod::_scopes_data_begin", IN_DETAILS(scopes), true},
    {"nmethod::_scopes_data_offset", IN_DETAILS(scopes_offset), true},
    {"nmethod::_metadata_offset", IN_DETAILS(metadata), true},
    {"nmethod::_immutable_data", IN_DETAILS(immutable_data), true},
    {"PcDesc", IN_DETAILS(place_size), false},
    {"PcDesc::_pc_offset", IN_DETAILS(place_offset), false},
    {"PcDesc::_scope_decode_offset", IN_DETAILS(place_scope), false},
    {"Method::_constMethod", IN_LAYOUT(constant_part), false},
    {"ConstMethod", IN_LAYOUT(constant_size), false},
    {"ConstMethod::_constants", IN_LAYOUT(pool), false},
    {"ConstMethod::_name_index", IN_LAYOUT(name_index), false},
    {"ConstMethod::_code_size", IN_LAYOUT(bytecode_size), false},
    {"ConstMethod::_flags", IN_DETAILS(method_flags), false},
    {"ConstMethod::_flags._flags", IN_DETAILS(method_flags), false},
    {"ConstMethod::_has_linenumber_table", IN_DETAILS(has_lines), false},
    {"ConstMethodFlags::_misc_has_linenumber_table", IN_DETAILS(has_lines), false},
    {"ConstantPool", IN_LAYOUT(pool_size), false},
    {"ConstantPool::_pool_holder", IN_LAYOUT(holder), false},
    {"ConstantPool::_source_file_name_index", IN_DETAILS(pool_source), true},
    {"InstanceKlass::_source_file_name_index", IN_DETAILS(class_source), true},
    {"Klass::_name", IN_LAYOUT(class_name), false},
    {"Symbol::_length", IN_LAYOUT(symbol_length), false},
    {"Symbol::_body", IN_LAYOUT(symbol_text), false},
    {"Symbol::_refcount", IN_LAYOUT(symbol_references), false},
    {"Symbol::_hash_and_refcount", IN_LAYOUT(symbol_references), false},
};

#define VARIABLES 6 /* the first of those */

struct reading {
    const struct vm *vm;
    struct reader reader;
    struct read_cache cache;
    uint64_t exports[HS_EXPORTS];
    struct found found;
    bool has_failed;
};

static uint64_t load(struct reading *reading, uint64_t address, size_t size)
{
    uint64_t value = 0;
    reading->has_failed |= reader_read(&reading->reader, address, &value, size) != (ssize_t)size;
    return value;
}

/* False at the row that ends a table. */
static bool read_name(struct reading *reading, uint64_t pointer, char name[LONGEST_NAME])
{
    uint64_t address = load(reading, pointer, 8);
    memset(name, 0, LONGEST_NAME);
    return address && object_read(reading->vm->image->rules.object, address - reading->vm->bias, name,
                                  LONGEST_NAME - 1) > 0;
}

static void keep(struct reading *reading, const char *name, uint64_t value)
{
    for (size_t i = 0; i < ARRAY_LENGTH(wanted); i++) {
        if (strcmp(wanted[i].name, name) == 0 && (i < VARIABLES || value < HS_ABSENT))
            memcpy((char *)&reading->found + wanted[i].place, &value, i < VARIABLES ? 8 : 2);
    }
}

static void read_fields(struct reading *reading)
{
    const uint64_t *at = reading->exports;
    char type[LONGEST_NAME], field[LONGEST_NAME], name[2 * LONGEST_NAME + 2];
    uint64_t row = at[HS_FIELDS];
    for (int i = 0; i < MAX_ROWS_OF_TABLE && read_name(reading, row + at[HS_FIELD_TYPE], type) &&
                    read_name(reading, row + at[HS_FIELD_NAME], field);
         i++, row += at[HS_FIELD_STRIDE]) {
        snprintf(name, sizeof name, "%s::%s", type, field);
        keep(reading, name,
             load(reading, row + at[HS_FIELD_IS_STATIC], 4)
                 ? load(reading, row + at[HS_FIELD_ADDRESS], 8) - reading->vm->place.interpreter
                 : load(reading, row + at[HS_FIELD_OFFSET], 8));
    }
}

/* A table of sizes or of constants, whose exports are in the order of HS_TYPES and the next three. */
static void read_numbers(struct reading *reading, const uint64_t exports[4])
{
    char name[LONGEST_NAME];
    uint64_t row = exports[0];
    for (int i = 0; i < MAX_ROWS_OF_TABLE && read_name(reading, row + exports[2], name);
         i++, row += exports[1])
        keep(reading, name, load(reading, row + exports[3], 4));
}

static bool has(uint16_t field)
{
    return field != HS_ABSENT;
}

static bool complete(struct found *found)
{
    struct hs_details *details = &found->details;
    struct hs_layout *layout = &details->layout;
    for (size_t i = 0; i < ARRAY_LENGTH(wanted); i++) {
        uint16_t value;
        memcpy(&value, (char *)found + wanted[i].place, sizeof value);
        if (!wanted[i].is_optional && !has(value))
            return false;
    }
    layout->heap_start = found->memory + found->low;
    layout->heap_end = found->memory + found->high;
    layout->heap_map = found->map + found->low;
    if ((layout->has_offsets = has(found->code_offset))) {
        layout->code = found->code_offset;
        layout->deoptimizer = found->deoptimizer;
        layout->handle_deoptimizer = found->handle_deoptimizer;
    }
    bool has_scopes = layout->has_offsets ? has(details->immutable_data) && has(details->scopes_offset)
                                          : has(details->scopes) && has(details->places_end);
    return has_scopes && has(layout->code) && has(layout->deoptimizer) && has(layout->handle_deoptimizer) &&
           (has(details->metadata) || (has(details->mutable_data) && has(details->relocation_size))) &&
           layout->block_size + layout->compiled_size <= HS_HEADER_BYTES && details->place_size >= 8 &&
           details->place_offset + 4 <= details->place_size &&
           details->place_scope + 4 <= details->place_size;
}

enum hs_reading hs_read_tables(const struct vm *vm, struct hs_details *details)
{
    const struct hs_build *build = (const struct hs_build *)vm->file;
    struct reading *reading = calloc(1, sizeof *reading);
    if (!reading)
        return HS_UNREAD;
    reading->vm = vm;
    reading->reader = vm->process->reader;
    reading->reader.cache = &reading->cache;
    memset(&reading->found, 0xff, sizeof reading->found);
    for (size_t i = 0; i < HS_EXPORTS; i++)
        reading->exports[i] = load(reading, build->exports[i] + vm->bias, 8);
    read_fields(reading);
    read_numbers(reading, reading->exports + HS_TYPES);
    read_numbers(reading, reading->exports + HS_CONSTANTS);
    bool has_failed = reading->has_failed, is_whole = complete(&reading->found);
    *details = reading->found.details;
    details->major =
        is_whole ? (uint32_t)load(reading, vm->place.interpreter + (uint64_t)details->version, 4) : 0;
    details->layout.has_sender_in_x19 = details->major >= FIRST_WITH_X19;
    free(reading);
    /* The tables do not say how frames and scopes are encoded, so a later version is not taken on trust. */
    return has_failed                                             ? HS_UNREAD
           : details->major >= OLDEST && details->major <= NEWEST ? HS_UNDERSTOOD
                                                                  : HS_NOT_UNDERSTOOD;
}
