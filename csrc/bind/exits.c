/* What probes and prof.memory ask of a file's code and symbols. */
#include <elf.h>
#include <stdio.h>

#include "bind/naming.h"
#include "object/code/exits.h"
#include "runtime/registry.h"
#include "symbolize/native.h"

#define EXITS "prof.exits"
#define MAX_SYMBOL_SIZE 256

static int close_exits(lua_State *L)
{
    exits_free(luaL_checkudata(L, 1, EXITS));
    return 0;
}

/* Held by a handle, so that raising cannot leak it. */
static struct exits *new_exits(lua_State *L)
{
    if (luaL_getmetatable(L, EXITS) == LUA_TNIL)
        bind_class(L, EXITS, (const luaL_Reg[]){{NULL, NULL}}, close_exits);
    struct exits *exits = bind_new(L, EXITS, sizeof *exits, 0);
    lua_toclose(L, -1);
    return exits;
}

static void push_addresses(lua_State *L, const address_list *list)
{
    lua_createtable(L, (int)list->count, 0);
    for (size_t i = 0; i < list->count; i++) {
        lua_pushinteger(L, (lua_Integer)list->items[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

int bind_exits(lua_State *L)
{
    struct native_file *file = symbolizer_file(bind_check_symbolizer(L, 1), bind_check_elf(L, 2));
    uint64_t address = (uint64_t)luaL_checkinteger(L, 3);
    if (!file)
        return luaL_error(L, "not enough memory");
    const char *import = native_file_import(file, address, false);
    if (import) {
        lua_pushstring(L, import);
        return 1;
    }
    struct symbol symbol = native_file_symbol(file, address);
    char name[MAX_SYMBOL_SIZE];
    snprintf(name, sizeof name, "%s", symbol.name ? symbol.name : "");
    struct exits *exits = new_exits(L);
    exits_find(exits, bind_check_elf(L, 2), native_file_inferred(file), address, symbol.start,
               symbol.start + symbol.size);
    lua_newtable(L);
    bind_set_integer(L, "body", (lua_Integer)exits->body);
    bind_set_integer(L, "start", (lua_Integer)(exits->is_known ? exits->start : symbol.start));
    bind_set_integer(L, "limit", (lua_Integer)(exits->is_known ? exits->end : symbol.start + symbol.size));
    bind_set_string(L, "symbol", name);
    bind_set_boolean(L, "is_go", exits->is_go);
    bind_set_boolean(L, "is_known", exits->is_known);
    bind_set_boolean(L, "is_boundary", exits->is_boundary);
    bind_set_boolean(L, "has_frame", exits->has_frame);
    bind_set_boolean(L, "is_open", exits->is_open);
    bind_set_boolean(L, "has_cases", exits->has_cases);
    push_addresses(L, &exits->returns);
    lua_setfield(L, -2, "returns");
    push_addresses(L, &exits->jumps);
    lua_setfield(L, -2, "jumps");
    lua_newtable(L);
    for (size_t i = 0; i < exits->slots.count; i++) {
        file = symbolizer_file(bind_check_symbolizer(L, 1), bind_check_elf(L, 2));
        import = file ? native_file_import(file, exits->slots.items[i], true) : NULL;
        lua_pushstring(L, import ? import : "");
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "imports");
    return 1;
}

/* Adds to the table of addresses on top of the stack. */
static int add_vm_allocators(lua_State *L, int wanted)
{
    int found = lua_gettop(L);
    for (size_t i = 0; i < runtime_count; i++, lua_settop(L, found)) {
        const struct runtime *runtime = runtime_registry[i].runtime;
        bool is_missing = runtime->allocator && lua_getfield(L, wanted, runtime->allocator) != LUA_TNIL &&
                          lua_getfield(L, found, runtime->allocator) == LUA_TNIL;
        uint64_t address = is_missing ? runtime->find_allocator(bind_check_elf(L, 2)) : 0;
        lua_pushinteger(L, (lua_Integer)address);
        if (address)
            lua_setfield(L, found, runtime->allocator);
    }
    return 1;
}

int bind_functions(lua_State *L)
{
    luaL_checktype(L, 3, LUA_TTABLE);
    lua_settop(L, 3);
    lua_newtable(L);
    struct symbol symbol;
    char name[MAX_SYMBOL_SIZE];
    for (size_t cursor = 0;;) {
        /* Anything that allocates may run a finalizer that closes these. */
        struct native_file *file = symbolizer_file(bind_check_symbolizer(L, 1), bind_check_elf(L, 2));
        if (!file || !native_file_next_symbol(file, &cursor, &symbol))
            return add_vm_allocators(L, 3);
        size_t length = strcspn(symbol.name, "@");
        if (length >= sizeof name || symbol.is_retired)
            continue;
        memcpy(name, symbol.name, length);
        name[length] = '\0';
        if (lua_getfield(L, 3, name) != LUA_TNIL &&
            (symbol.binding != STB_LOCAL || lua_getfield(L, 4, name) == LUA_TNIL)) {
            lua_pushinteger(L, (lua_Integer)symbol.start);
            lua_setfield(L, 4, name);
        }
        lua_settop(L, 4);
    }
}

int bind_variable(lua_State *L)
{
    const char *name = luaL_checkstring(L, 3);
    struct native_file *file = symbolizer_file(bind_check_symbolizer(L, 1), bind_check_elf(L, 2));
    struct symbol symbol;
    bool is_of_thread;
    if (!file || !native_file_variable(file, name, &symbol, &is_of_thread))
        return 0;
    lua_pushinteger(L, (lua_Integer)symbol.start);
    lua_pushinteger(L, (lua_Integer)symbol.size);
    lua_pushboolean(L, symbol.binding == STB_LOCAL);
    lua_pushboolean(L, is_of_thread);
    return 4;
}

int bind_callers(lua_State *L)
{
    uint64_t function = (uint64_t)luaL_checkinteger(L, 2);
    size_t limit = (size_t)luaL_checkinteger(L, 3);
    struct exits *holder = new_exits(L);
    exits_find_callers(bind_check_elf(L, 1), function, limit, &holder->returns);
    push_addresses(L, &holder->returns);
    return 1;
}
