/* What is behind prof.dump and prof.heap. */
#include "bind/data/inspection.h"

#define INSPECTION "prof.inspection"

/* Sets the columns `parents` and `names`, by the number of a path. */
static void set_paths(lua_State *L, const struct paths *paths)
{
    lua_createtable(L, (int)paths->paths.count, 0);
    lua_createtable(L, (int)paths->paths.count, 0);
    for (size_t i = 0; i < paths->paths.count; i++) {
        lua_pushinteger(L, paths->paths.items[i].parent);
        lua_rawseti(L, -3, (lua_Integer)i + 1);
        lua_pushstring(L, paths->names.items[paths->paths.items[i].name - 1]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -3, "names");
    lua_setfield(L, -2, "parents");
}

static void push_heap(lua_State *L, const struct heap_report *heap)
{
    lua_createtable(L, (int)heap->paths.sums.count, 0);
    for (size_t i = 0; i < heap->paths.sums.count; i++) {
        const struct path_sum *sum = &heap->paths.sums.items[i];
        lua_createtable(L, 0, 4);
        bind_set_integer(L, "path", sum->path);
        bind_set_string(L, "type", heap->runtime->heaps->types[sum->type]);
        bind_set_integer(L, "bytes", (lua_Integer)sum->bytes);
        bind_set_integer(L, "objects", (lua_Integer)sum->objects);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    set_paths(L, &heap->paths);
    bind_set_string(L, "label", heap->runtime->instance_label);
    bind_set_integer(L, "instance", heap->instance);
    bind_set_integer(L, "counted", (lua_Integer)heap->totals.counted);
    bind_set_integer(L, "live", (lua_Integer)heap->totals.live);
    bind_set_integer(L, "garbage", (lua_Integer)heap->totals.garbage);
    bind_set_integer(L, "faults", (lua_Integer)heap->totals.faults);
    bind_set_boolean(L, "is_cut", heap->is_cut);
}

int bind_inspect(lua_State *L, struct session *(*check_session)(lua_State *L))
{
    struct inspection wanted = {.pid = (pid_t)luaL_checkinteger(L, 2),
                                .wants_threads = bind_get_boolean(L, 3, "threads"),
                                .wants_coroutines = bind_get_boolean(L, 3, "coroutines"),
                                .wants_paths = bind_get_boolean(L, 3, "paths")};
    struct inspection *inspection = bind_new(L, INSPECTION, sizeof *inspection, 0);
    struct error error;
    lua_toclose(L, -1);
    *inspection = wanted;
    if (session_inspect(check_session(L), inspection, &error) < 0)
        return bind_fail(L, &error);
    lua_createtable(L, (int)inspection->heaps.count, 0);
    for (size_t i = 0; i < inspection->heaps.count; i++) {
        push_heap(L, &inspection->heaps.items[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    bind_set_integer(L, "vms", (lua_Integer)inspection->vm_count);
    bind_set_string(L, "problem", inspection->problem);
    bind_set_integer(L, "stops", (lua_Integer)inspection->stops);
    bind_set_integer(L, "stopped_time", (lua_Integer)inspection->stopped_ns);
    bind_set_integer(L, "cut_short", (lua_Integer)inspection->cut_short);
    bind_set_boolean(L, "has_changed", inspection->has_changed);
    bind_set_boolean(L, "is_midway", inspection->is_midway);
    return 1;
}

static int close_inspection(lua_State *L)
{
    inspection_free(luaL_checkudata(L, 1, INSPECTION));
    return 0;
}

void bind_open_inspection(lua_State *L)
{
    bind_class(L, INSPECTION, (const luaL_Reg[]){{NULL, NULL}}, close_inspection);
}
