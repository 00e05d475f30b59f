/* core.namer{ options }, and core.elf(path), a file for it to name. */
#include "bind/frames.h"

#define NAMER "prof.namer"
#define ELF_FILE "prof.elf"

struct symbolizer *bind_check_namer(lua_State *L, int index)
{
    struct symbolizer **handle = luaL_checkudata(L, index, NAMER);
    luaL_argcheck(L, *handle, index, "the symbolizer is closed");
    return *handle;
}

static int new_namer(lua_State *L)
{
    struct symbolizer **handle = bind_new(L, NAMER, sizeof(void *), 0);
    *handle = symbolizer_new();
    return *handle ? 1 : luaL_error(L, "not enough memory");
}

static int close_namer(lua_State *L)
{
    struct symbolizer **handle = luaL_checkudata(L, 1, NAMER);
    symbolizer_free(*handle);
    *handle = NULL;
    return 0;
}

static int open_elf(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    struct object **handle = bind_new(L, ELF_FILE, sizeof(void *), 0);
    struct error error;
    *handle = object_open(path, &error);
    return *handle ? 1 : bind_fail(L, &error);
}

static int close_elf(lua_State *L)
{
    struct object **handle = luaL_checkudata(L, 1, ELF_FILE);
    object_unref(*handle);
    *handle = NULL;
    return 0;
}

static int name_native(lua_State *L)
{
    struct object **handle = luaL_checkudata(L, 2, ELF_FILE);
    luaL_argcheck(L, *handle, 2, "the file is closed");
    bind_push_native_frames(L, bind_check_namer(L, 1), *handle, (uint64_t)luaL_checkinteger(L, 3));
    return 1;
}

static int name_kernel(lua_State *L)
{
    bind_push_kernel_frames(L, bind_check_namer(L, 1), (uint64_t)luaL_checkinteger(L, 2));
    return 1;
}

void bind_open_symbolizer(lua_State *L)
{
    bind_class(L, NAMER, (const luaL_Reg[]){{"native", name_native}, {"kernel", name_kernel}, {NULL, NULL}},
               close_namer);
    bind_class(L, ELF_FILE, (const luaL_Reg[]){{NULL, NULL}}, close_elf);
    luaL_setfuncs(L, (const luaL_Reg[]){{"namer", new_namer}, {"elf", open_elf}, {NULL, NULL}}, 0);
}
