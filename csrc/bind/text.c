/* The jobs on text that Lua cannot do, or not in good time. */
#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "bind/bind.h"
#include "symbolize/demangle.h"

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

/* counted_line(text, first) -> as reading.counted_lines: where it ends, its count, and where what is before
 * that ends */
static int counted_line(lua_State *L)
{
    enum { MOST_DIGITS = 18 };
    size_t size, first = (size_t)luaL_checkinteger(L, 2) - 1;
    const char *text = luaL_checklstring(L, 1, &size);
    luaL_argcheck(L, first < size, 2, "out of range");
    const char *line = text + first, *end = memchr(line, '\n', size - first);
    const char *at = end = end ? end : text + size;
    lua_Integer count = 0;
    for (lua_Integer place = 1; at > line && end - at < MOST_DIGITS && isdigit((unsigned char)at[-1]);
         place *= 10)
        count += place * (*--at - '0');
    lua_pushinteger(L, end - text);
    if (at == end || at - line < 2 || at[-1] != ' ' || isspace((unsigned char)at[-2]))
        return 1;
    lua_pushinteger(L, count);
    lua_pushinteger(L, at - 1 - text);
    return 3;
}

void bind_open_text(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"to_utf8", to_utf8}, {"demangle", demangle_symbol}, {"counted_line", counted_line}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
