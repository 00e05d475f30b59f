/*
 * interpreter [-e CODE]... [SCRIPT [ARGUMENT...]]
 * A sanitizer's runtime must be in the executable. Preloading it into lua5.4 would also put it in every
 * compiler and workload that a spec runs.
 */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <setjmp.h>
#include <string.h>

/* Lua raises errors through this, which ThreadSanitizer does not intercept as it does longjmp. */
_Noreturn void __longjmp_chk(jmp_buf target, int value)
{
    longjmp(target, value);
}

static int run_script(lua_State *L, int count, char **words)
{
    lua_newtable(L);
    for (int i = 0; i < count; i++) {
        lua_pushstring(L, words[i]);
        lua_rawseti(L, -2, i);
    }
    lua_setglobal(L, "arg");
    if (luaL_loadfile(L, words[0]) != LUA_OK)
        return 1;
    lua_checkstack(L, count);
    for (int i = 1; i < count; i++)
        lua_pushstring(L, words[i]);
    return lua_pcall(L, count - 1, 0, 0) != LUA_OK;
}

int main(int argc, char **argv)
{
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    int failed = 0, next = 1;
    for (; !failed && next + 1 < argc && strcmp(argv[next], "-e") == 0; next += 2)
        failed = luaL_dostring(L, argv[next + 1]);
    if (!failed && next < argc)
        failed = run_script(L, argc - next, argv + next);
    if (failed)
        fprintf(stderr, "%s: %s\n", argv[0], luaL_tolstring(L, -1, NULL));
    lua_close(L);
    return failed;
}
