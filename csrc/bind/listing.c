/* Many addresses to and from text. Through frame tables it takes five times as long as finding the names. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/ranges.h"
#include "bind/naming.h"
#include "symbolize/lines.h"

enum { SYMBOLIZER = 1, TARGET, ADDRESSES, AS_JSON, QUOTE, PLACE };

struct item {
    uint64_t address;
    size_t next, start, end; /* the last two bound its text */
};

#define INPUT_SIZE (128 << 10)
#define add_literal(out, text) luaL_addlstring(out, "" text, sizeof(text) - 1)

/* Printable ASCII stands as it is; the Lua function knows how to make anything else safe. */
static void add_text(luaL_Buffer *out, const char *text)
{
    size_t length = strlen(text);
    unsigned char needs_quoting = 0;
    for (size_t i = 0; i < length; i++)
        needs_quoting |= ((unsigned char)(text[i] - ' ') > '~' - ' ') | (text[i] == '"') | (text[i] == '\\');
    if (!needs_quoting) {
        luaL_addlstring(out, text, length);
        return;
    }
    lua_pushvalue(out->L, QUOTE);
    lua_pushlstring(out->L, text, length);
    lua_call(out->L, 1, 1);
    luaL_addvalue(out);
}

static void add_number(luaL_Buffer *out, uint32_t number)
{
    char digits[10], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    luaL_addlstring(out, first, (size_t)(digits + sizeof digits - first));
}

static void add_name(luaL_Buffer *out, const struct named_address *named, size_t depth)
{
    struct readable_name name;
    bind_frame_name(named, depth, &name);
    add_text(out, name.full);
}

static void add_json(luaL_Buffer *out, const struct named_address *named)
{
    const struct answer *answer = &named->answer;
    for (size_t depth = 0; depth < answer->frames.count; depth++) {
        const struct source_frame *frame = &answer->frames.items[depth];
        luaL_addchar(out, depth ? ',' : '[');
        add_literal(out, "{\"name\":\"");
        add_name(out, named, depth);
        if (!depth && answer->unknown) {
            add_literal(out, "\",\"unknown\":\"");
            add_text(out, answer->unknown);
        }
        if (frame->file) {
            add_literal(out, "\",\"file\":\"");
            add_text(out, frame->file);
            add_literal(out, "\",\"line\":");
            add_number(out, frame->line);
        } else {
            luaL_addchar(out, '"');
        }
        luaL_addchar(out, '}');
    }
    add_literal(out, "]\n");
}

static void add_lines(luaL_Buffer *out, const struct named_address *named, uint64_t address)
{
    const struct answer *answer = &named->answer;
    char label[24];
    size_t width = (size_t)snprintf(label, sizeof label, "0x%" PRIx64 "  ", address);
    for (size_t depth = 0; depth < answer->frames.count; depth++) {
        const struct source_frame *frame = &answer->frames.items[depth];
        luaL_addlstring(out, label, width);
        memset(label, ' ', width);
        add_name(out, named, depth);
        if (frame->file) {
            add_literal(out, " at ");
            add_text(out, frame->file);
            luaL_addchar(out, ':');
            add_number(out, frame->line);
        }
        if (depth || answer->unknown) {
            add_literal(out, " (");
            add_text(out, depth ? "inlined" : answer->unknown);
            luaL_addchar(out, ')');
        }
        luaL_addchar(out, '\n');
    }
}

/* Fills in each item's address, and `next`: the position of the item that is so many from the lowest. */
static void read_items(lua_State *L, struct item *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int is_integer;
        lua_rawgeti(L, ADDRESSES, (lua_Integer)i + 1);
        items[i] = (struct item){.address = (uint64_t)lua_tointegerx(L, -1, &is_integer), .next = i};
        luaL_argcheck(L, is_integer, ADDRESSES, "a list of integers expected");
        lua_pop(L, 1);
    }
    indexed_ranges sorted = {0};
    for (size_t i = 0; i < count && ranges_add(&sorted, items[i].address, 0, (uint32_t)i);)
        i++;
    if (ranges_sort(&sorted) && sorted.count == count)
        for (size_t i = 0; i < count; i++)
            items[i].next = sorted.items[i].value;
    free(sorted.items);
}

/* A target that is a function gives, for each address, the real target and the address in it. */
static void add_item(luaL_Buffer *out, struct item *item)
{
    lua_State *L = out->L;
    uint64_t within = item->address;
    if (lua_isfunction(L, TARGET)) {
        lua_pushvalue(L, TARGET);
        lua_pushinteger(L, (lua_Integer)item->address);
        lua_call(L, 1, 2);
        within = (uint64_t)lua_tointeger(L, -1);
        lua_copy(L, -2, PLACE);
        lua_pop(L, 2);
    }
    struct named_address named;
    bind_name_address(L, bind_check_symbolizer(L, SYMBOLIZER), PLACE, within, &named);
    item->start = luaL_bufflen(out);
    if (lua_toboolean(L, AS_JSON))
        add_json(out, &named);
    else
        add_lines(out, &named, item->address);
    item->end = luaL_bufflen(out);
}

/* Names them in the order of their addresses, which keeps each unit's tables in the processor's cache. */
int bind_listing(lua_State *L)
{
    luaL_checktype(L, ADDRESSES, LUA_TTABLE);
    luaL_checktype(L, QUOTE, LUA_TFUNCTION);
    lua_settop(L, QUOTE);
    lua_pushvalue(L, TARGET);
    size_t count = lua_rawlen(L, ADDRESSES);
    luaL_argcheck(L, count <= UINT32_MAX, ADDRESSES, "too many addresses");
    struct item *items = lua_newuserdatauv(L, count * sizeof *items, 0);
    read_items(L, items, count);
    luaL_Buffer sorted, out;
    luaL_buffinit(L, &sorted);
    for (size_t i = 0; i < count; i++)
        add_item(&sorted, &items[items[i].next]);
    luaL_buffinitsize(L, &out, luaL_bufflen(&sorted));
    for (size_t i = 0; i < count; i++)
        luaL_addlstring(&out, luaL_buffaddr(&sorted) + items[i].start, items[i].end - items[i].start);
    luaL_pushresult(&out);
    return 1;
}

/* Returns the hexadecimal numbers of a text, up to the first word that is not one, and where that word is. */
int bind_parse_addresses(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length), *end = text + length, *at = text;
    lua_newtable(L);
    for (lua_Integer count = 1;; count++) {
        while (isspace((unsigned char)*at))
            at++;
        uint64_t address;
        const char *after = lines_hex(at, &address);
        if (!after || (after < end && !isspace((unsigned char)*after)))
            break;
        lua_pushinteger(L, (lua_Integer)address);
        lua_rawseti(L, -2, count);
        at = after;
    }
    if (at == end)
        return 1;
    lua_pushinteger(L, at - text + 1);
    return 2;
}

/* Returns what has arrived on standard input, where Lua's own reads wait for all they ask; "" at its end. */
int bind_read_input(lua_State *L)
{
    luaL_Buffer buffer;
    ssize_t got = read(STDIN_FILENO, luaL_buffinitsize(L, &buffer, INPUT_SIZE), INPUT_SIZE);
    if (got < 0)
        return luaL_fileresult(L, false, "standard input");
    luaL_pushresultsize(&buffer, (size_t)got);
    return 1;
}
