/* core.usage(who): all of getrusage. */
#include <sys/resource.h>

#include "base/clock.h"
#include "bind/bind.h"

static void set_time(lua_State *L, const char *key, struct timeval time)
{
    bind_set_integer(L, key, time.tv_sec * (lua_Integer)NS_PER_SECOND + time.tv_usec * 1000);
}

void bind_push_usage(lua_State *L, const struct rusage *usage)
{
    lua_createtable(L, 0, 16);
    set_time(L, "user", usage->ru_utime);
    set_time(L, "kernel", usage->ru_stime);
    bind_set_integer(L, "max_rss", usage->ru_maxrss * 1024);
    bind_set_integer(L, "minor_faults", usage->ru_minflt);
    bind_set_integer(L, "major_faults", usage->ru_majflt);
    bind_set_integer(L, "blocks_in", usage->ru_inblock);
    bind_set_integer(L, "blocks_out", usage->ru_oublock);
    bind_set_integer(L, "voluntary_switches", usage->ru_nvcsw);
    bind_set_integer(L, "involuntary_switches", usage->ru_nivcsw);
    bind_set_integer(L, "shared_rss", usage->ru_ixrss);
    bind_set_integer(L, "data_rss", usage->ru_idrss);
    bind_set_integer(L, "stack_rss", usage->ru_isrss);
    bind_set_integer(L, "swaps", usage->ru_nswap);
    bind_set_integer(L, "messages_sent", usage->ru_msgsnd);
    bind_set_integer(L, "messages_received", usage->ru_msgrcv);
    bind_set_integer(L, "signals", usage->ru_nsignals);
}

static int get_usage(lua_State *L)
{
    static const char *const names[] = {"process", "thread", "children", NULL};
    static const int whose[] = {RUSAGE_SELF, RUSAGE_THREAD, RUSAGE_CHILDREN};
    struct rusage usage = {0};
    getrusage(whose[luaL_checkoption(L, 1, "process", names)], &usage);
    bind_push_usage(L, &usage);
    return 1;
}

void bind_open_usage(lua_State *L)
{
    lua_pushcfunction(L, get_usage);
    lua_setfield(L, -2, "usage");
}
