/* core.counter_set(): the kernel's side of prof.counters. */

#include "perf/counters.h"
#include "bind/event.h"

#define COUNTERS "prof.counter_set"
#define MAX_EVENTS 256
#define MAX_VALUES_WORDS 2048

struct counters_handle {
    struct counters set;
    bool open;
};

static struct counters *still_open(lua_State *L, struct counters_handle *handle)
{
    if (!handle->open)
        luaL_error(L, "prof.counters: the counters are closed");
    return &handle->set;
}

static struct counters *check_set(lua_State *L)
{
    return still_open(L, luaL_checkudata(L, 1, COUNTERS));
}

static int new_set(lua_State *L)
{
    struct counters_handle *handle = bind_new(L, COUNTERS, sizeof *handle, 0);
    handle->open = true;
    return 1;
}

static int close_set(lua_State *L)
{
    struct counters_handle *handle = luaL_checkudata(L, 1, COUNTERS);
    counters_close(&handle->set);
    handle->open = false;
    return 0;
}

/* add(events, place) -> true; or nil, the system's words, errno, the index of the event that was refused */
static int add_group(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    luaL_checktype(L, 3, LUA_TTABLE);
    size_t count = lua_rawlen(L, 2), failed;
    luaL_argcheck(L, count > 0 && count <= MAX_EVENTS, 2, "too many or too few events");
    struct perf_event_attr *events = lua_newuserdatauv(L, count * sizeof *events, 0);
    unsigned slots[MAX_EVENTS];
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 2, (lua_Integer)i + 1);
        bind_check_event(L, lua_gettop(L), &events[i]);
        slots[i] = (unsigned)bind_get_integer(L, lua_gettop(L), "slot", 0);
        lua_pop(L, 1);
    }
    lua_getfield(L, 3, "cgroup");
    struct counter_place place = {.cgroup = lua_tostring(L, -1)};
    place.tid = (pid_t)bind_get_integer(L, 3, "tid", -1);
    place.cpu = (int)bind_get_integer(L, 3, "cpu", -1);
    place.follow = bind_get_boolean(L, 3, "follow");
    place.on_exec = bind_get_boolean(L, 3, "on_exec");
    place.map = bind_get_boolean(L, 3, "map");
    if (counters_add(check_set(L), &place, events, slots, count, &failed))
        return luaL_fileresult(L, 1, NULL);
    luaL_fileresult(L, 0, NULL);
    lua_pushinteger(L, (lua_Integer)failed + 1);
    return 4;
}

static int enable(lua_State *L)
{
    return luaL_fileresult(L, counters_enable(check_set(L), lua_toboolean(L, 2)),
                           "cannot switch the counters");
}

static int read_failed(lua_State *L)
{
    return luaL_fileresult(L, 0, "cannot read the counters");
}

static int reset(lua_State *L)
{
    return counters_reset(check_set(L)) ? luaL_fileresult(L, 1, NULL) : read_failed(L);
}

/*
 * The two readers are closures over the set, which saves checking an argument: beside a system call of a few
 * hundred nanoseconds, that check shows.
 */
static struct counters *enclosed_set(lua_State *L)
{
    return still_open(L, lua_touserdata(L, lua_upvalueindex(1)));
}

/* A snapshot is a bare userdata under the second upvalue as its metatable; Lua decodes it only if asked. */
static int read_snapshot(lua_State *L)
{
    struct counters *set = enclosed_set(L);
    uint64_t *snapshot = lua_newuserdatauv(L, set->baseline.count * sizeof *snapshot, 0);
    /* Allocating can run a finalizer that closes the set. */
    if (!counters_read(enclosed_set(L), snapshot))
        return read_failed(L);
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_setmetatable(L, -2);
    return 1;
}

static void push_estimate(lua_State *L, uint64_t count, uint64_t enabled, uint64_t running)
{
    if (running >= enabled)
        lua_pushinteger(L, (lua_Integer)count);
    else if (running > 0)
        lua_pushinteger(L, (lua_Integer)((__uint128_t)count * enabled / running));
    else
        lua_pushnil(L);
}

/* For one task. Several members share a slot where they take turns, as on a hybrid processor's types of core.
 */
static int read_values(lua_State *L)
{
    struct counters *set = enclosed_set(L);
    size_t wanted = (size_t)lua_tointeger(L, lua_upvalueindex(2));
    uint64_t snapshot[MAX_VALUES_WORDS];
    struct {
        uint64_t count, enabled, running;
    } sums[MAX_EVENTS];
    if (set->baseline.count > MAX_VALUES_WORDS || wanted > MAX_EVENTS)
        return luaL_error(L, "prof.counters: too many events for values()");
    if (!counters_read(set, snapshot))
        return read_failed(L);
    for (size_t slot = 0; slot < wanted; slot++) { /* as if it never ran, until a member says otherwise */
        sums[slot].count = sums[slot].running = 0;
        sums[slot].enabled = UINT64_MAX;
    }
    const uint64_t *words = snapshot;
    for (size_t i = 0; i < set->groups.count; i++) {
        const struct counter_group *group = &set->groups.items[i];
        for (size_t member = 0; member < group->size; member++) {
            size_t slot = set->members.items[group->first + member].slot - 1U;
            if (slot < wanted) {
                sums[slot].count += words[GROUP_HEADER + member];
                sums[slot].running += words[GROUP_RUNNING];
                sums[slot].enabled = words[GROUP_ENABLED];
            }
        }
        words += GROUP_HEADER + group->size;
    }
    if (wanted > LUA_MINSTACK)
        luaL_checkstack(L, (int)wanted, NULL);
    for (size_t slot = 0; slot < wanted; slot++)
        push_estimate(L, sums[slot].count, sums[slot].enabled, sums[slot].running);
    return (int)wanted;
}

/* readers(metatable, number of slots) -> a function that returns a snapshot, and one that returns values */
static int make_readers(lua_State *L)
{
    check_set(L);
    luaL_checktype(L, 2, LUA_TTABLE);
    luaL_checkinteger(L, 3);
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 2);
    lua_pushcclosure(L, read_snapshot, 2);
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 3);
    lua_pushcclosure(L, read_values, 2);
    return 2;
}

static int snapshot_bytes(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TUSERDATA);
    lua_pushlstring(L, lua_touserdata(L, 1), lua_rawlen(L, 1));
    return 1;
}

/* page(slot) -> the fields of its mapped page; nothing if it has none */
static int get_page(lua_State *L)
{
    lua_newtable(L);
    const struct counters *set = check_set(L);
    lua_Integer slot = luaL_checkinteger(L, 2);
    for (size_t i = 0; counters_mapped_here(set) && i < set->members.count; i++) {
        if (set->members.items[i].slot != slot || !set->members.items[i].page)
            continue;
        const struct perf_event_mmap_page page = *set->members.items[i].page;
#define INTEGER(field) bind_set_integer(L, #field, (lua_Integer)page.field)
        INTEGER(lock), INTEGER(index), INTEGER(offset), INTEGER(pmc_width);
        INTEGER(time_enabled), INTEGER(time_running), INTEGER(time_mult), INTEGER(time_shift);
        INTEGER(time_offset), INTEGER(time_zero), INTEGER(time_cycles), INTEGER(time_mask);
        bind_set_boolean(L, "cap_user_rdpmc", page.cap_user_rdpmc);
        bind_set_boolean(L, "cap_user_time", page.cap_user_time);
        bind_set_boolean(L, "cap_user_time_short", page.cap_user_time_short);
        return 1;
    }
    return 0;
}

void bind_open_counters(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"add", add_group},        {"enable", enable}, {"reset", reset},
        {"readers", make_readers}, {"page", get_page}, {NULL, NULL},
    };
    bind_class(L, COUNTERS, methods, close_set);
    luaL_setfuncs(
        L, (const luaL_Reg[]){{"counter_set", new_set}, {"snapshot_bytes", snapshot_bytes}, {NULL, NULL}}, 0);
    bind_open_events(L);
    bind_open_usage(L);
    bind_open_callgrind(L);
}
