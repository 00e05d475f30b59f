/* core.event_ring(size): the handle behind prof.ring for perf events. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bind/data/values.h"
#include "bind/event.h"
#include "perf/stream.h"
#include "sampler/values/fields.h"

#define RING "prof.event_ring"

struct event_ring {
    pid_t owner; /* 0 once it is closed */
    struct perf_stream stream;
    VECTOR(struct capture_plan) plans;
    int_list held; /* descriptors of cgroups and processes */
    struct field_reader fields;
};

static struct event_ring *check_ring(lua_State *L)
{
    struct event_ring *ring = luaL_checkudata(L, 1, RING);
    luaL_argcheck(L, ring->owner, 1, "the ring is closed");
    if (ring->owner != getpid())
        luaL_error(L, "the ring belongs to the process that this one was forked from");
    return ring;
}

static int push_outcome(lua_State *L, int result, const struct error *error)
{
    lua_pushboolean(L, true);
    return result < 0 ? bind_fail(L, error) : 1;
}

static void release(struct event_ring *ring)
{
    if (!ring->owner)
        return;
    stream_close(&ring->stream, ring->owner == getpid());
    for (size_t i = 0; i < ring->held.count; i++)
        file_close(&ring->held.items[i]);
    free(ring->held.items);
    free(ring->plans.items);
    ring->owner = 0;
}

static int open_ring(lua_State *L)
{
    size_t size = (size_t)luaL_checkinteger(L, 1);
    struct event_ring *ring = bind_new(L, RING, sizeof *ring, 0);
    struct error error;
    ring->owner = getpid();
    if (stream_open(&ring->stream, size, &error) == 0)
        return 1;
    release(ring);
    return bind_fail(L, &error);
}

/* event(event, { rate, is_frequency, follow, on_exec }, plan) */
static int add_event(lua_State *L)
{
    struct perf_event_attr attr;
    struct capture_plan plan;
    struct encodings encodings = {0};
    bind_check_event(L, 2, &attr);
    bind_check_encodings(L, 2, &encodings);
    attr.sample_period = (__u64)bind_get_integer(L, 3, "rate", 1);
    attr.freq = bind_get_boolean(L, 3, "is_frequency");
    attr.inherit = bind_get_boolean(L, 3, "follow");
    attr.enable_on_exec = bind_get_boolean(L, 3, "on_exec");
    bind_check_plan(L, 4, &plan);
    struct event_ring *ring = check_ring(L);
    if (!vector_push(&ring->plans, plan) || !stream_add_event(&ring->stream, &attr, &encodings))
        return luaL_error(L, "not enough memory");
    return 0;
}

static bool hold(struct event_ring *ring, int fd)
{
    if (fd >= 0 && !vector_push(&ring->held, fd))
        file_close(&fd);
    return fd >= 0;
}

/* attach(tid), attach(a cgroup's folder), or attach(-1) for the machine */
static int attach(lua_State *L)
{
    struct event_ring *ring = check_ring(L);
    struct error error;
    if (lua_type(L, 2) != LUA_TSTRING)
        return push_outcome(L, stream_attach(&ring->stream, (pid_t)luaL_checkinteger(L, 2), -1, &error),
                            &error);
    int folder = open(lua_tostring(L, 2), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return push_outcome(L,
                        hold(ring, folder)
                            ? stream_attach(&ring->stream, -1, folder, &error)
                            : error_errno(&error, "cannot open the cgroup %s", lua_tostring(L, 2)),
                        &error);
}

/* watch(pid): its exit makes the ring's descriptor readable */
static int watch(lua_State *L)
{
    struct event_ring *ring = check_ring(L);
    int process = (int)syscall(SYS_pidfd_open, (pid_t)luaL_checkinteger(L, 2), 0);
    if (hold(ring, process))
        epoll_ctl(ring->stream.epoll, EPOLL_CTL_ADD, process,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    return 0;
}

static int enable(lua_State *L)
{
    struct error error;
    bool ok = stream_enable(&check_ring(L)->stream, lua_toboolean(L, 2));
    return push_outcome(L, ok ? 0 : error_errno(&error, "cannot start or stop a perf event"), &error);
}

static int get_fd(lua_State *L)
{
    lua_pushinteger(L, check_ring(L)->stream.epoll);
    return 1;
}

static int mark(lua_State *L)
{
    stream_mark(&check_ring(L)->stream);
    return 0;
}

/* take(names, events) -> the next record before the mark, or nothing */
static int take(lua_State *L)
{
    struct event_ring *ring = check_ring(L);
    struct stream_record record;
    luaL_checktype(L, 2, LUA_TTABLE);
    luaL_checktype(L, 3, LUA_TTABLE);
    if (!stream_next(&ring->stream, &record))
        return 0;
    lua_createtable(L, 0, 9);
    bind_set_integer(L, "time", (lua_Integer)record.time);
    bind_set_integer(L, "pid", (int32_t)record.pid);
    bind_set_integer(L, "tid", (int32_t)record.tid);
    bind_set_integer(L, "cpu", record.cpu);
    bind_set_integer(L, "ip", (lua_Integer)record.ip);
    bind_set_integer(L, "weight", (lua_Integer)record.weight);
    if (record.address)
        bind_set_integer(L, "address", (lua_Integer)record.address);
    lua_rawgeti(L, 3, (lua_Integer)record.event + 1);
    lua_setfield(L, -2, "event");
    lua_pushlstring(L, (const char *)record.data.at, (size_t)(record.data.end - record.data.at));
    lua_setfield(L, -2, "data");
    bind_set_values(L, 2, fields_read(&ring->fields, &ring->plans.items[record.event], record.data));
    return 1;
}

static int get_counts(lua_State *L)
{
    const struct perf_stream *stream = &check_ring(L)->stream;
    lua_newtable(L);
    bind_set_integer(L, "records", (lua_Integer)stream->records);
    bind_set_integer(L, "lost", (lua_Integer)stream_lost(stream));
    bind_set_integer(L, "throttles", (lua_Integer)stream->throttles);
    bind_set_integer(L, "buffer", (lua_Integer)(stream->rings.count * stream->rings.items[0].ring.size));
    return 1;
}

static int close_ring(lua_State *L)
{
    release(luaL_checkudata(L, 1, RING));
    return 0;
}

void bind_open_event_ring(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"event", add_event}, {"attach", attach}, {"watch", watch},       {"enable", enable}, {"fd", get_fd},
        {"mark", mark},       {"take", take},     {"counts", get_counts}, {NULL, NULL},
    };
    bind_lending_class(L, RING, methods, close_ring);
    lua_pushcfunction(L, open_ring);
    lua_setfield(L, -2, "event_ring");
}
