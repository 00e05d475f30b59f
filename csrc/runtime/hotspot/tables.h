/* A VM's layout, from the tables that it exports about itself for debuggers. */
#pragma once

#include "bpf/runtime/hotspot/vm.h"
#include "runtime/runtime.h"

/* What only naming needs, beside what the walker does. A field that a version lacks is HS_ABSENT. */
struct hs_details {
    struct hs_layout layout;
    __s64 version, counters, heap;
    __u16 collections;
    __u16 blob_data;
    __u16 places, places_end, scopes, scopes_offset, metadata;
    __u16 immutable_data, mutable_data, relocation_size;
    __u16 place_size, place_offset, place_scope;
    __u16 method_flags, has_lines, pool_source, class_source;
    uint32_t major;
};

#define HS_ABSENT 0xffff

enum hs_export {
    HS_FIELDS,
    HS_FIELD_STRIDE,
    HS_FIELD_TYPE,
    HS_FIELD_NAME,
    HS_FIELD_IS_STATIC,
    HS_FIELD_OFFSET,
    HS_FIELD_ADDRESS,
    HS_TYPES,
    HS_TYPE_STRIDE,
    HS_TYPE_NAME,
    HS_TYPE_SIZE,
    HS_CONSTANTS,
    HS_CONSTANT_STRIDE,
    HS_CONSTANT_NAME,
    HS_CONSTANT_VALUE,
    HS_EXPORTS
};

struct hs_build {
    struct vm_file file;
    uint64_t exports[HS_EXPORTS]; /* file addresses */
    /* See natives.h. They are read when they are first wanted. */
    bool has_symbols;
    uint64_t routines;
    struct code_range compiler;
    range_list collectors;
};

struct vm_file *hs_detect(struct file_search *search);

enum hs_reading { HS_UNREAD, HS_UNDERSTOOD, HS_NOT_UNDERSTOOD };

/* The VM fills its tables in as it is loaded, so they are read from the process. */
enum hs_reading hs_read_tables(const struct vm *vm, struct hs_details *details);
