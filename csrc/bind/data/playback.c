/* core.playback(events, bytes, from, to, unpacked) and core.own_records: the records of perf's own file. */
#include "sampler/saved/playback.h"

#include "bind/totals.h"
#include "perf/zstd.h"

#define PLAYBACK "prof.playback"

/* The string at `index`, between the two offsets that follow it. */
static struct cursor check_range(lua_State *L, int index)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, index, &size);
    size_t from = (size_t)luaL_checkinteger(L, index + 1), to = (size_t)luaL_checkinteger(L, index + 2);
    luaL_argcheck(L, from <= to && to <= size, index + 1, "out of range");
    return cursor_over(bytes + from, to - from);
}

/* own_records(bytes, from, to) -> { { type, misc, body } ... }, "whole"|"cut"|"damaged", where it stopped */
static int own_records(lua_State *L)
{
    struct cursor in = check_range(L, 1);
    struct saved_record record;
    enum saved_step step;
    lua_newtable(L);
    for (lua_Integer count = 0; (step = saved_next(&in, &record)) == SAVED_RECORD;) {
        if (record.header.type < SAVED_FIRST_OWN_TYPE || record.body.at == record.body.end)
            continue;
        lua_createtable(L, 0, 3);
        bind_set_integer(L, "type", record.header.type);
        bind_set_integer(L, "misc", record.header.misc);
        lua_pushlstring(L, (const char *)record.body.at, (size_t)(record.body.end - record.body.at));
        lua_setfield(L, -2, "body");
        lua_rawseti(L, -2, ++count);
    }
    lua_pushstring(L, step == SAVED_END ? "whole" : step == SAVED_CUT_SHORT ? "cut" : "damaged");
    lua_pushinteger(L, (const char *)in.at - lua_tostring(L, 1));
    return 3;
}

/* unzstd(bytes, limit) -> bytes. It measures first, so that a small file cannot fill the memory. */
static int unzstd(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    struct error error;
    luaL_Buffer buffer;
    ssize_t total = zstd_unpack(bytes, size, NULL, (size_t)luaL_checkinteger(L, 2), &error);
    if (total < 0 ||
        zstd_unpack(bytes, size, luaL_buffinitsize(L, &buffer, (size_t)total), (size_t)total, &error) < 0)
        return bind_fail(L, &error);
    luaL_pushresultsize(&buffer, (size_t)total);
    return 1;
}

/* Of the table on top of the stack. */
static bool add_event(lua_State *L, struct saved_events *events)
{
    int at = lua_gettop(L);
    struct saved_event event = {.fields = (uint64_t)bind_get_integer(L, at, "fields", 0),
                                .read_format = (uint64_t)bind_get_integer(L, at, "read_format", 0),
                                .branch_type = (uint64_t)bind_get_integer(L, at, "branch_type", 0),
                                .registers = (uint64_t)bind_get_integer(L, at, "registers", 0),
                                .period = (uint64_t)bind_get_integer(L, at, "period", 1),
                                .max_chain = (uint16_t)bind_get_integer(L, at, "max_chain", 0),
                                .has_trailers = bind_get_boolean(L, at, "has_trailers"),
                                .is_inherited = bind_get_boolean(L, at, "is_inherited")};
    bool ok = vector_push(&events->list, event);
    luaL_argcheck(L, lua_getfield(L, at, "ids") == LUA_TTABLE, 1, "an event has no ids");
    for (lua_Integer i = 1; ok && lua_rawgeti(L, at + 1, i) != LUA_TNIL; i++, lua_pop(L, 1))
        ok = table_put(&events->by_id, (uint64_t)lua_tointeger(L, -1), events->list.count);
    lua_settop(L, at);
    return ok;
}

/* -> the playback, and the totals that have its rows */
static int new_playback(lua_State *L)
{
    enum { EVENTS = 1, BYTES, UNPACKED = 5 };
    struct cursor records = check_range(L, BYTES);
    size_t size;
    const char *unpacked = luaL_checklstring(L, UNPACKED, &size);
    lua_Integer count = luaL_len(L, EVENTS);
    luaL_argcheck(L, count > 0, EVENTS, "no events");
    struct playback **handle = bind_new(L, PLAYBACK, sizeof(void *), 2);
    lua_pushvalue(L, BYTES);
    lua_setiuservalue(L, -2, 1);
    lua_pushvalue(L, UNPACKED);
    lua_setiuservalue(L, -2, 2);
    bool ok = (*handle = playback_new());
    for (lua_Integer i = 1; ok && i <= count; i++, lua_pop(L, 1)) {
        lua_geti(L, EVENTS, i);
        ok = add_event(L, &(*handle)->events);
    }
    if (!ok)
        return luaL_error(L, "not enough memory");
    struct error error;
    if (playback_add(*handle, records, &error) < 0 ||
        playback_add(*handle, cursor_over(unpacked, size), &error) < 0)
        return bind_fail(L, &error);
    struct totals **totals = bind_new_totals(L);
    *totals = totals_ref((*handle)->drain.totals);
    return 2;
}

static struct playback *check_playback(lua_State *L)
{
    struct playback **handle = luaL_checkudata(L, 1, PLAYBACK);
    luaL_argcheck(L, *handle, 1, "the playback is closed");
    return *handle;
}

/* files() -> { { number, path, build_id, inode, start, limit, offset, in_kernel } ... }, as first mapped */
static int list_files(lua_State *L)
{
    const struct saved_files *files = &check_playback(L)->files;
    lua_newtable(L);
    for (size_t i = 0; i < files->list.count; i++) {
        const struct saved_mapping *first = &files->list.items[i].first;
        lua_createtable(L, 0, 8);
        bind_set_integer(L, "number", (lua_Integer)i);
        bind_set_string(L, "path", first->mapped.path);
        bind_set_string(L, "build_id", first->build_id[0] ? first->build_id : NULL);
        bind_set_integer(L, "inode", (lua_Integer)first->mapped.inode);
        bind_set_integer(L, "start", (lua_Integer)first->mapped.start);
        bind_set_integer(L, "limit", (lua_Integer)first->mapped.end);
        bind_set_integer(L, "offset", (lua_Integer)first->mapped.offset);
        bind_set_boolean(L, "in_kernel", first->kind == SAVED_KERNEL);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

/* open(number, path, build_id, recorded) -> as saved_file_open */
static int open_file(lua_State *L)
{
    struct playback *playback = check_playback(L);
    size_t number = (size_t)luaL_checkinteger(L, 2);
    luaL_argcheck(L, number < playback->files.list.count && !playback->next, 2, "no such file to open");
    lua_pushboolean(L, saved_file_open(&playback->files.list.items[number], luaL_optstring(L, 3, NULL),
                                       luaL_optstring(L, 4, NULL), luaL_optinteger(L, 5, INT64_MAX)));
    return 1;
}

/* next() -> the number of its event, row, weight, time, cpu; nothing at the end */
static int next_sample(lua_State *L)
{
    struct playback *playback = check_playback(L);
    struct played played;
    struct error error;
    int result = playback_next(playback, &played, &error);
    if (result <= 0)
        return result < 0 ? bind_fail(L, &error) : 0;
    lua_pushinteger(L, played.event - playback->events.list.items + 1);
    lua_pushinteger(L, played.row);
    lua_pushinteger(L, (lua_Integer)played.weight);
    lua_pushinteger(L, (lua_Integer)played.time);
    lua_pushinteger(L, played.cpu);
    return 5;
}

/* frame(id) -> "kernel"|"generated"|"missing", its address, and its image's path; nothing for any other */
static int describe_frame(lua_State *L)
{
    const struct store *store = &check_playback(L)->drain.totals->store;
    size_t id = (size_t)luaL_checkinteger(L, 2);
    luaL_argcheck(L, id < store->frames.count, 2, "no such frame");
    struct store_frame frame = store->frames.items[id];
    const struct image *image = frame.origin;
    if (image ? image->kind == IMAGE_ELF : frame.detail != FRAME_KERNEL)
        return 0;
    lua_pushstring(L, !image ? "kernel" : image->kind == IMAGE_GENERATED ? "generated" : "missing");
    lua_pushinteger(L, (lua_Integer)frame.address);
    lua_pushstring(L, image ? image->path : NULL);
    return 3;
}

/* losses() -> records that the rings lost, samples that the events lost, and times that they were throttled
 */
static int losses(lua_State *L)
{
    const struct playback *playback = check_playback(L);
    lua_pushinteger(L, (lua_Integer)playback->lost_records);
    lua_pushinteger(L, (lua_Integer)playback->lost_samples);
    lua_pushinteger(L, (lua_Integer)playback->throttles);
    return 3;
}

static int close_playback(lua_State *L)
{
    struct playback **handle = luaL_checkudata(L, 1, PLAYBACK);
    playback_free(*handle);
    *handle = NULL;
    return 0;
}

void bind_open_playback(lua_State *L)
{
    static const luaL_Reg methods[] = {{"files", list_files},     {"open", open_file}, {"next", next_sample},
                                       {"frame", describe_frame}, {"losses", losses},  {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"playback", new_playback}, {"own_records", own_records}, {"unzstd", unzstd}, {NULL, NULL}};
    bind_lending_class(L, PLAYBACK, methods, close_playback);
    luaL_setfuncs(L, functions, 0);
}
