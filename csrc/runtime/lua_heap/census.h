/* One walk of a Lua heap: what its files share, and what each of the two Luas adds. */
#pragma once

#include "runtime/heap/heap.h"
#include "runtime/lua_common/cache.h"
#include "runtime/lua_heap/layout.h"

enum object_type {
    OBJECT_NONE,
    OBJECT_STRING,
    OBJECT_TABLE,
    OBJECT_FUNCTION,
    OBJECT_USERDATA,
    OBJECT_THREAD,
    OBJECT_PROTOTYPE,
    OBJECT_UPVALUE,
    OBJECT_CDATA,
    OBJECT_TRACE,
    OBJECT_TYPES,
};

/* Any value that is no object has the type OBJECT_NONE. */
struct lua_value {
    uint64_t address;
    enum object_type type;
    bool is_nil;
};

/* The steps of a path that are not the program's own names. */
enum path_step {
    VIA_VALUES,
    VIA_KEYS,
    VIA_METATABLE,
    VIA_ENVIRONMENT,
    VIA_UPVALUES,
    VIA_USER_VALUES,
    VIA_CODE,
    VIA_STACK,
    PATH_STEPS,
};

/* A row of values, whose tags may lie apart. */
struct slots {
    uint64_t values, tags, count;
    int64_t stride, tag_stride;
};

struct table_parts {
    struct slots array;
    uint64_t nodes, node_count;
};

/* One active call of a coroutine. */
struct activation {
    uint64_t function; /* a closure, or a C function that has none */
    uint64_t base;     /* its first slot */
    uint64_t pc;       /* the address of its next instruction; 0 if that is not known */
    uint16_t flags;    /* of enum vm_entry_flag */
    bool is_bare;
};

struct stack_parts {
    uint64_t bottom, top; /* of the slots that are in use */
    bool is_sound;        /* its calls led all the way down */
};

struct census;

struct heap_dialect {
    const struct dialect *frames;
    /* Sets the fields of a census that are marked so. False unless its heap is open. */
    bool (*open)(struct census *census);
    /* Each of these returns an object's bytes, and reaches what it holds if the census `is_reaching`. */
    uint64_t (*read_table)(struct census *census, uint64_t table, struct table_parts *parts);
    uint64_t (*read_thread)(struct census *census, uint64_t state);
    uint64_t (*read_other)(struct census *census, struct reached object);
    /* Fills the census's `calls`, innermost first. */
    struct stack_parts (*list_calls)(struct census *census, uint64_t state);
    /* Reaches the roots but for the registry, the globals and the main coroutine. */
    void (*add_roots)(struct census *census);
};

struct census {
    const struct heap_dialect *dialect;
    struct heap_walk *walk;
    struct graph *graph;
    struct pages *pages;
    struct vm_layout layout;
    bool is_jit;
    size_t reference_size, slot_size;
    uint64_t main, global;
    /* For `open` to set. */
    const struct heap_layout *at;
    const struct table_layout *tables;
    uint64_t counted, own_bytes; /* the latter are known to be in no object */
    uint64_t lists;              /* what the offsets of the lists are from */
    uint64_t strings, string_count;
    uint64_t registry, globals;
    uint8_t tags[OBJECT_TYPES]; /* in a header; 0 if it has none */
    uint8_t types[16];          /* by the low bits of a tag */

    bool is_reaching;
    uint64_t loaded; /* the table of modules */
    uint32_t steps[PATH_STEPS];
    struct table key_names, modes, functions; /* by string, by metatable and by prototype */
    VECTOR(struct activation) calls;
    struct reader reader;
    struct vm_cache *cache;
    struct vm_memory *memory;
};

static inline uint64_t peek(const struct census *census, uint64_t address, size_t size)
{
    return pages_number(census->pages, address, size);
}

static inline uint64_t peek_reference(const struct census *census, uint64_t address)
{
    return census->reference_size == 8 ? peek(census, address, 8) : peek(census, address, 4);
}

static inline bool has_flag(const struct census *census, uint64_t object, struct flag_place flag)
{
    return flag.at && peek(census, object + flag.at, 1) & flag.bit;
}

/* By its header. */
static inline enum object_type type_at(const struct census *census, uint64_t address)
{
    return census->types[peek(census, address + census->layout.tag, 1) & PUC_TYPE_BITS];
}

static inline struct lua_value peek_tagged(const struct census *census, uint64_t address,
                                           uint64_t tag_address)
{
    uint64_t word = peek(census, address, 8), high_bits = census->layout.high_bits;
    if (census->is_jit) {
        uint64_t tag = ~word >> (high_bits ? 32 : JIT_POINTER_BITS);
        return (struct lua_value){word & JIT_POINTER_MASK & ~high_bits,
                                  tag <= PUC_TYPE_BITS ? census->types[tag] : OBJECT_NONE, !tag};
    }
    uint64_t tag = peek(census, tag_address, 1);
    bool is_object = tag & PUC_IS_OBJECT || census->layout.version == VM_LUA51;
    return (struct lua_value){word, is_object ? census->types[tag & PUC_TYPE_BITS] : OBJECT_NONE,
                              !(tag & PUC_TYPE_BITS)};
}

static inline struct lua_value peek_value(const struct census *census, uint64_t address)
{
    return peek_tagged(census, address, address + PUC_VALUE_TAG);
}

/* Whether it is one that the walk has yet to reach, and has a use for. */
static inline bool is_wanted(const struct census *census, struct lua_value object)
{
    const unsigned dead_ends = 1 << OBJECT_STRING | 1 << OBJECT_PROTOTYPE | 1 << OBJECT_CDATA;
    /* LuaJIT's empty string is part of its global state, and need not be aligned. */
    return object.type && census->is_reaching && (object.type != OBJECT_STRING || object.address % 8 == 0) &&
           (census->walk->paths || !(dead_ends >> object.type & 1)) &&
           graph_is_new(census->graph, object.address);
}

/* census.c */
uint32_t census_name(const struct census *census, const char *text);
uint32_t census_step(const struct census *census, uint32_t path, uint32_t name);
/* A name of 0 stays on the path. */
void census_reach(struct census *census, struct lua_value object, uint32_t path, uint32_t name);
/* The same for the reference at an address, which may be null. */
void census_reach_at(struct census *census, uint64_t address, enum object_type type, uint32_t path,
                     uint32_t name);
/* The bytes of an object of any type. */
uint64_t census_read(struct census *census, struct reached object);
/* A Lua function's names, or NULL. Fills the entry, but for its pc and its flags. */
const struct prototype *census_function(struct census *census, uint64_t closure, struct vm_entry *entry);

/* tables.c */
uint64_t tables_visit(struct census *census, struct reached table);
struct lua_value tables_field(struct census *census, uint64_t table, const char *name);

/* threads.c */
uint64_t threads_visit(struct census *census, struct reached thread);
/* Tells of it if it is suspended. */
void threads_report(struct census *census, uint64_t state);

/* garbage.c: counts what the walk has not reached. */
void garbage_count(struct census *census);

/* reading.c: the functions of a struct heap_reading. */
extern const char *const object_type_names[OBJECT_TYPES];
void reading_find(const struct heap_kind *kind, struct pages *pages, uint64_t address, const uint64_t *words,
                  size_t count, address_list *found);
uint32_t reading_instance(struct vm *vm, uint64_t heap);
uint64_t reading_size(const struct heap_kind *kind, struct pages *pages, uint64_t heap);
bool reading_walk(struct heap_walk *walk);

static inline uint32_t census_root(struct census *census, const char *name)
{
    return census_step(census, PATH_ROOT, census_name(census, name));
}
