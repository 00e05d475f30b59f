/* core.symbolizer{ options }, and what it names: core.elf(path), and core.jit(pid). */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "bind/naming.h"
#include "process/copies.h"
#include "runtime/references.h"

#define SYMBOLIZER "prof.symbolizer"
#define ELF_FILE "prof.elf"
#define JIT_SOURCE "prof.jit"
#define DEFAULT_TIMEOUT_SECONDS 30

static void *check_open(lua_State *L, int index, const char *type)
{
    void **handle = luaL_checkudata(L, index, type);
    luaL_argcheck(L, *handle, index, "the symbolizer is closed");
    return *handle;
}

/* Empties the handle in the first argument, and returns what it held. */
static void *take(lua_State *L, const char *type)
{
    void **handle = luaL_checkudata(L, 1, type), *held = *handle;
    *handle = NULL;
    return held;
}

struct symbolizer *bind_check_symbolizer(lua_State *L, int index)
{
    return check_open(L, index, SYMBOLIZER);
}

struct object **bind_new_elf(lua_State *L)
{
    return bind_new(L, ELF_FILE, sizeof(void *), 0);
}

struct object *bind_check_elf(lua_State *L, int index)
{
    return check_open(L, index, ELF_FILE);
}

static uint64_t check_address(lua_State *L, int index)
{
    return (uint64_t)luaL_checkinteger(L, index);
}

static bool is_turned_off(lua_State *L, const char *option)
{
    bool is_off = lua_getfield(L, 1, option) == LUA_TBOOLEAN && !lua_toboolean(L, -1);
    lua_pop(L, 1);
    return is_off;
}

static void set_search(lua_State *L, struct debug_search *search)
{
    double seconds =
        lua_getfield(L, 1, "debuginfod") == LUA_TNUMBER ? lua_tonumber(L, -1) : DEFAULT_TIMEOUT_SECONDS;
    if (seconds > 0 && !is_turned_off(L, "debuginfod"))
        search->servers.timeout_ns = (uint64_t)((seconds < 1e6 ? seconds : 1e6) * NS_PER_SECOND);
    if (lua_getfield(L, 1, "debug_dirs") == LUA_TTABLE) {
        for (lua_Integer i = 1; lua_geti(L, -1, i) != LUA_TNIL; lua_pop(L, 1), i++)
            if (!debug_folders_add(&search->folders, luaL_checkstring(L, -1)))
                luaL_error(L, "not enough memory");
        lua_pop(L, 1);
    }
    lua_pop(L, 2);
}

/* core.symbolizer{ symbols, lines, debug_dirs, debuginfod, kallsyms }; prof.symbolizer checks the options. */
static int new_symbolizer(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    const char *kallsyms = lua_getfield(L, 1, "kallsyms") == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
    struct symbolizer **handle = bind_new(L, SYMBOLIZER, sizeof(void *), 0);
    *handle = symbolizer_new(is_turned_off(L, "symbols") ? DETAIL_ADDRESSES
                             : is_turned_off(L, "lines") ? DETAIL_FUNCTIONS
                                                         : DETAIL_LINES);
    if (!*handle)
        return luaL_error(L, "not enough memory");
    set_search(L, &(*handle)->search);
    if (!kallsyms || kernel_names_use_file(&(*handle)->kernel, kallsyms))
        return 1;
    struct error error;
    error_errno(&error, "cannot read %s", kallsyms);
    return bind_fail(L, &error);
}

static int close_symbolizer(lua_State *L)
{
    symbolizer_free(take(L, SYMBOLIZER));
    return 0;
}

void bind_name_address(lua_State *L, struct symbolizer *symbolizer, int index, uint64_t address,
                       struct named_address *named)
{
    if (lua_isboolean(L, index)) {
        kernel_names_find(&symbolizer->kernel, address, bind_begin(named, "kernel", address, NULL));
    } else if (lua_isstring(L, index)) {
        answer_reset(bind_begin(named, "native", address, NULL), NULL, address, lua_tostring(L, index));
    } else if (luaL_testudata(L, index, JIT_SOURCE)) {
        symbolizer_name_jit(symbolizer, check_open(L, index, JIT_SOURCE), address, JIT_LATEST,
                            bind_begin(named, "jit", address, NULL));
    } else {
        struct object *object = check_open(L, index, ELF_FILE);
        symbolizer_name_native(symbolizer, object, address, bind_begin(named, "native", address, object));
    }
}

/* symbolizer:frames(target, address) */
static int frames(lua_State *L)
{
    struct named_address named;
    bind_name_address(L, bind_check_symbolizer(L, 1), 2, check_address(L, 3), &named);
    bind_push_frames(L, &named);
    return 1;
}

/* symbolizer:jit(source, address, version) */
static int jit_frames(lua_State *L)
{
    bind_push_jit_frames(L, bind_check_symbolizer(L, 1), check_open(L, 2, JIT_SOURCE), check_address(L, 3),
                         (uint32_t)luaL_checkinteger(L, 4));
    return 1;
}

/* symbolizer:address_of(name, elf), or without a file in the kernel; nothing if there is no such function */
static int address_of(lua_State *L)
{
    struct symbolizer *symbolizer = bind_check_symbolizer(L, 1);
    const char *name = luaL_checkstring(L, 2);
    uint64_t address = 0;
    bool found = lua_isnoneornil(L, 3)
                     ? (address = kernel_names_address_of(&symbolizer->kernel, name)) != 0
                     : symbolizer_address_of(symbolizer, check_open(L, 3, ELF_FILE), name, &address);
    lua_pushinteger(L, (lua_Integer)address);
    return found;
}

static int resident(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)symbolizer_resident(bind_check_symbolizer(L, 1)));
    return 1;
}

/* symbolizer:elf(build_id) -> its debug file, or nothing */
static int find_elf(lua_State *L)
{
    const char *build_id = luaL_checkstring(L, 2);
    struct object **handle = bind_new_elf(L);
    struct sections *file = debug_file_by_id(&bind_check_symbolizer(L, 1)->search, -1, build_id);
    *handle = file ? object_ref(file->object) : NULL;
    sections_close(file);
    return *handle != NULL;
}

static struct object *open_mapped(const char *path, const char *root_path, const char *link,
                                  struct error *error)
{
    int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = root < 0 ? -1 : file_open_regular(-1, link);
    if (root >= 0 && fd < 0)
        fd = file_open_regular(root, path);
    if (fd >= 0)
        return object_from_fd(fd, root, path, error);
    error_errno(error, "cannot open %s", path);
    file_close(&root);
    return NULL;
}

/* core.elf(path), core.elf(path, "/proc/PID/root", "/proc/PID/map_files/RANGE"), or core.elf() for the vDSO
 */
static int open_elf(lua_State *L)
{
    const char *path = luaL_optstring(L, 1, NULL), *root = luaL_optstring(L, 2, NULL);
    const char *link = root ? luaL_checkstring(L, 3) : NULL;
    struct object **handle = bind_new_elf(L);
    struct error error;
    *handle = !path  ? object_open_vdso(&error)
              : root ? open_mapped(path, root, link, &error)
                     : object_open(path, &error);
    return *handle ? 1 : bind_fail(L, &error);
}

static int close_elf(lua_State *L)
{
    object_unref(take(L, ELF_FILE));
    return 0;
}

/* function_at(address) -> where its function starts and ends, by its unwind entry; nothing if it has none */
static int bound_function(lua_State *L)
{
    struct code_range function = function_at(check_open(L, 1, ELF_FILE), (uint64_t)luaL_checkinteger(L, 2));
    lua_pushinteger(L, (lua_Integer)function.start);
    lua_pushinteger(L, (lua_Integer)(function.start + function.size));
    return function.size ? 2 : 0;
}

/* elf:describe() -> { build_id, inode, identity, base, segments = the executable ones, each { address,
 * offset, size } } */
static int describe_elf(lua_State *L)
{
    const struct object *object = check_open(L, 1, ELF_FILE);
    lua_createtable(L, 0, 3);
    bind_set_string(L, "build_id", object->build_id[0] ? object->build_id : NULL);
    bind_set_integer(L, "inode", (lua_Integer)object->identity.inode);
    bind_set_integer(L, "base", object->segments.count ? (lua_Integer)object->segments.items[0].address : 0);
    lua_pushlstring(L, (const char *)&object->identity, sizeof object->identity);
    lua_setfield(L, -2, "identity");
    lua_newtable(L);
    for (size_t i = 0; i < object->segments.count; i++) {
        const struct segment *segment = &object->segments.items[i];
        if (!segment->executable)
            continue;
        lua_createtable(L, 0, 3);
        bind_set_integer(L, "address", (lua_Integer)segment->address);
        bind_set_integer(L, "offset", (lua_Integer)segment->offset);
        bind_set_integer(L, "size", (lua_Integer)segment->size);
        lua_rawseti(L, -2, luaL_len(L, -2) + 1);
    }
    lua_setfield(L, -2, "segments");
    return 1;
}

/* core.link_target(path) -> where a symbolic link points, or nothing */
static int link_target(lua_State *L)
{
    char target[PATH_MAX];
    ssize_t length = readlink(luaL_checkstring(L, 1), target, sizeof target);
    lua_pushlstring(L, target, length > 0 ? (size_t)length : 0);
    return length > 0;
}

/* core.live_thread(pid) -> the id under which /proc shows the process's memory, root and program */
static int find_live_thread(lua_State *L)
{
    pid_t pid = (pid_t)luaL_checkinteger(L, 1), thread = live_thread(pid);
    lua_pushinteger(L, thread ? thread : pid);
    return 1;
}

/* elf:copied(pid, start, offset, from, to) -> the bias and bounds of the file's code, if the process, which
 * maps `offset` of the file at `start`, has a copy of it between `from` and `to` */
static int find_copy(lua_State *L)
{
    const struct object *object = check_open(L, 1, ELF_FILE);
    struct reader reader = {.pid = (pid_t)luaL_checkinteger(L, 2)};
    struct address_range range = {check_address(L, 5), check_address(L, 6)};
    uint64_t bias;
    if (!copy_find_bias(object, check_address(L, 3), check_address(L, 4), range, &bias))
        return 0;
    range = copy_overlap(object, bias, range);
    if (!copy_matches(&reader, object, bias, range, range.start))
        return 0;
    lua_pushinteger(L, (lua_Integer)bias);
    lua_pushinteger(L, (lua_Integer)range.start);
    lua_pushinteger(L, (lua_Integer)range.end);
    return 3;
}

static int open_jit(lua_State *L)
{
    pid_t pid = (pid_t)luaL_checkinteger(L, 1);
    struct jit_source **handle = bind_new(L, JIT_SOURCE, sizeof(void *), 0);
    *handle = jit_source_new(pid);
    return *handle ? 1 : luaL_error(L, "not enough memory");
}

static int close_jit(lua_State *L)
{
    jit_source_free(take(L, JIT_SOURCE));
    return 0;
}

static int add_dump(lua_State *L)
{
    jit_source_add_dump(check_open(L, 1, JIT_SOURCE), luaL_checkstring(L, 2));
    return 0;
}

/* jit:version(address, time) */
static int jit_version(lua_State *L)
{
    lua_pushinteger(
        L, jit_source_version(check_open(L, 1, JIT_SOURCE), check_address(L, 2), check_address(L, 3)));
    return 1;
}

void bind_open_symbolizer(lua_State *L)
{
    static const luaL_Reg symbolizer[] = {
        {"frames", frames},    {"listing", bind_listing},     {"jit", jit_frames},
        {"elf", find_elf},     {"address_of", address_of},    {"resident", resident},
        {"exits", bind_exits}, {"functions", bind_functions}, {"variable", bind_variable},
        {NULL, NULL},
    };
    static const luaL_Reg elf[] = {{"describe", describe_elf},
                                   {"callers", bind_callers},
                                   {"copied", find_copy},
                                   {"function_at", bound_function},
                                   {NULL, NULL}};
    static const luaL_Reg jit[] = {{"add_dump", add_dump}, {"version", jit_version}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"symbolizer", new_symbolizer},
        {"elf", open_elf},
        {"jit", open_jit},
        {"link_target", link_target},
        {"live_thread", find_live_thread},
        {"addresses", bind_parse_addresses},
        {"read_input", bind_read_input},
        {NULL, NULL},
    };
    bind_lending_class(L, SYMBOLIZER, symbolizer, close_symbolizer);
    bind_lending_class(L, ELF_FILE, elf, close_elf);
    bind_lending_class(L, JIT_SOURCE, jit, close_jit);
    luaL_setfuncs(L, functions, 0);
}
