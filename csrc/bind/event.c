#include "bind/event.h"

#include <errno.h>

#include "base/file.h"
#include "perf/tracefs.h"
#include "perf/vendor.h"

#define MOUNT "prof.mount"

void bind_check_event(lua_State *L, int index, struct perf_event_attr *attr)
{
    luaL_checktype(L, index, LUA_TTABLE);
    *attr = (struct perf_event_attr){.size = sizeof *attr};
    attr->type = (uint32_t)bind_get_integer(L, index, "type", PERF_TYPE_SOFTWARE);
    attr->config = (uint64_t)bind_get_integer(L, index, "config", 0);
    attr->config1 = (uint64_t)bind_get_integer(L, index, "config1", 0);
    attr->config2 = (uint64_t)bind_get_integer(L, index, "config2", 0);
    attr->bp_type = (uint32_t)bind_get_integer(L, index, "bp_type", 0);
    attr->precise_ip = (uint64_t)bind_get_integer(L, index, "precise_ip", 0);
    attr->exclude_user = bind_get_boolean(L, index, "exclude_user");
    attr->exclude_kernel = bind_get_boolean(L, index, "exclude_kernel");
    attr->exclude_hv = bind_get_boolean(L, index, "exclude_hv");
    attr->exclude_host = bind_get_boolean(L, index, "exclude_host");
    attr->exclude_guest = bind_get_boolean(L, index, "exclude_guest");
}

void bind_check_encodings(lua_State *L, int index, struct encodings *encodings)
{
    int top = lua_gettop(L), list = top + 1, instance = top + 2, cpus = top + 3;
    size_t count = lua_getfield(L, index, "instances") == LUA_TTABLE ? lua_rawlen(L, list) : 0;
    luaL_argcheck(L, count <= MAX_CORE_TYPES, 1, "an event is of too many PMUs");
    for (encodings->count = 0; encodings->count < count; lua_settop(L, list)) {
        struct encoding *encoding = &encodings->items[encodings->count++];
        struct perf_event_attr attr;
        lua_rawgeti(L, list, (lua_Integer)encodings->count);
        bind_check_event(L, instance, &attr);
        *encoding = (struct encoding){attr.type, attr.config, attr.config1, attr.config2, {{0}}};
        bool has_cpus = lua_getfield(L, instance, "cpus") == LUA_TTABLE;
        for (lua_Integer at = 1; has_cpus && lua_rawgeti(L, cpus, at) == LUA_TNUMBER; at++, lua_pop(L, 1))
            CPU_SET((size_t)lua_tointeger(L, -1), &encoding->cpus);
    }
    lua_settop(L, top);
}

/* vendor_event(name) -> event; nothing if the name is not libpfm's */
static int encode_vendor_event(lua_State *L)
{
    struct vendor_event event;
    struct error error;
    if (vendor_encode(luaL_checkstring(L, 1), &event, &error) < 0)
        return error.code == ENOENT ? 0 : bind_fail(L, &error);
    lua_newtable(L);
    bind_set_integer(L, "type", event.type);
    bind_set_integer(L, "config", (lua_Integer)event.config);
    bind_set_integer(L, "config1", (lua_Integer)event.config1);
    bind_set_integer(L, "config2", (lua_Integer)event.config2);
    bind_set_boolean(L, "exclude_user", event.exclude_user);
    bind_set_boolean(L, "exclude_kernel", event.exclude_kernel);
    return 1;
}

static void append_name(void *context, const char *pmu, const char *event, const char *mask)
{
    lua_State *L = context;
    lua_pushfstring(L, "%s::%s%s%s", pmu, event, mask ? ":" : "", mask ? mask : "");
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static int list_vendor_events(lua_State *L)
{
    lua_newtable(L);
    vendor_list(append_name, L);
    return 1;
}

/* mount_tracefs() -> a mount that is in no namespace's tree, and goes with its descriptor */
static int mount_tracefs(lua_State *L)
{
    int *root = bind_new(L, MOUNT, sizeof *root, 0);
    *root = tracefs_mount(false);
    return *root >= 0;
}

static int get_mount_fd(lua_State *L)
{
    lua_pushinteger(L, *(int *)luaL_checkudata(L, 1, MOUNT));
    return 1;
}

static int close_mount(lua_State *L)
{
    file_close(luaL_checkudata(L, 1, MOUNT));
    return 0;
}

void bind_open_events(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"vendor_event", encode_vendor_event},
        {"vendor_events", list_vendor_events},
        {"mount_tracefs", mount_tracefs},
        {NULL, NULL},
    };
    bind_class(L, MOUNT, (const luaL_Reg[]){{"fd", get_mount_fd}, {NULL, NULL}}, close_mount);
    luaL_setfuncs(L, functions, 0);
}
