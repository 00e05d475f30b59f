/* The jobs on text that Lua cannot do, or not fast enough for files of millions of frames. */
#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "bind/bind.h"
#include "symbolize/demangle.h"

/* split(text, separator, map) -> the list of map[piece], for each piece that is not empty */
static int split(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size), *end = text + size;
    char separator = *luaL_checkstring(L, 2);
    luaL_checktype(L, 3, LUA_TTABLE);
    int pieces = 1;
    for (const char *at = text; pieces < 4096 && (at = memchr(at, separator, (size_t)(end - at))); at++)
        pieces++;
    lua_createtable(L, pieces, 0);
    for (lua_Integer count = 0; text < end;) {
        const char *stop = memchr(text, separator, (size_t)(end - text));
        stop = stop ? stop : end;
        if (stop > text) {
            lua_pushlstring(L, text, (size_t)(stop - text));
            lua_gettable(L, 3);
            lua_rawseti(L, -2, ++count);
        }
        text = stop + 1;
    }
    return 1;
}

/* to_utf8(text, encoding) -> text; for UTF-16 and UTF-32, which grow by at most a half */
static int to_utf8(lua_State *L)
{
    size_t left;
    char *from = (char *)luaL_checklstring(L, 1, &left);
    const char *encoding = luaL_checkstring(L, 2);
    size_t size = left + left / 2 + 4, room = size;
    luaL_Buffer buffer;
    char *to = luaL_buffinitsize(L, &buffer, size);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return luaL_fileresult(L, 0, NULL);
    bool ok = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    if (!ok) {
        errno = EILSEQ;
        return luaL_fileresult(L, 0, NULL);
    }
    luaL_pushresultsize(&buffer, size - room);
    return 1;
}

/* demangle(symbol) -> name, and a short name if that differs */
static int demangle_symbol(lua_State *L)
{
    struct readable_name name;
    demangle(luaL_checkstring(L, 1), &name);
    lua_pushstring(L, name.full);
    lua_pushstring(L, name.brief[0] ? name.brief : NULL);
    return 2;
}

void bind_open_text(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"split", split}, {"to_utf8", to_utf8}, {"demangle", demangle_symbol}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
