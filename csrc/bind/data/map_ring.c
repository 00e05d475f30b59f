/* core.map_ring(path or descriptor): the handle behind prof.ring for a BPF ring buffer. */
#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "bind/data/values.h"
#include "sampler/bpf/ring.h"

#define RING "prof.map_ring"

struct map_ring {
    pid_t owner; /* 0 once it is closed */
    int fd;
    struct bpf_ring ring;
    uint64_t marked_at, records, times_full;
    size_t longest;
    bool is_full;
};

static struct map_ring *check_ring(lua_State *L)
{
    struct map_ring *ring = luaL_checkudata(L, 1, RING);
    luaL_argcheck(L, ring->owner, 1, "the ring is closed");
    if (ring->owner != getpid())
        luaL_error(L, "the ring belongs to the process that this one was forked from");
    return ring;
}

static void release(struct map_ring *ring)
{
    if (ring->owner) {
        bpf_ring_unmap(&ring->ring);
        file_close(&ring->fd);
    }
    ring->owner = 0;
}

/* The kernel describes a program or a link by the same call, in other fields. */
static bool is_map(int fd)
{
    char path[64], target[32] = "";
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    return readlink(path, target, sizeof target - 1) > 0 && strcmp(target, "anon_inode:bpf-map") == 0;
}

static int set_up(struct map_ring *ring, const char *name, struct error *error)
{
    struct bpf_map_info info = {0};
    if (ring->fd < 0)
        return error_errno(error, "cannot open the BPF map %s%s", name,
                           errno == EACCES ? ", which must be pinned in a BPF file system" : "");
    if (!is_map(ring->fd) || bpf_obj_get_info_by_fd(ring->fd, &info, &(__u32){sizeof info}) ||
        info.type != BPF_MAP_TYPE_RINGBUF)
        return error_set(error, EINVAL, "%s is not a BPF ring buffer (BPF_MAP_TYPE_RINGBUF)", name);
    if (!bpf_ring_map(&ring->ring, ring->fd, info.max_entries, info.max_entries))
        return error_errno(error, "cannot map the BPF ring %s", name);
    return 0;
}

static int open_ring(lua_State *L)
{
    int given = lua_type(L, 1) == LUA_TSTRING ? -1 : (int)luaL_checkinteger(L, 1);
    const char *name = given < 0 ? lua_tostring(L, 1) : lua_pushfstring(L, "descriptor %d", given);
    struct map_ring *ring = bind_new(L, RING, sizeof *ring, 0);
    struct error error;
    ring->owner = getpid();
    ring->fd = given < 0 ? bpf_obj_get(name) : fcntl(given, F_DUPFD_CLOEXEC, 0);
    if (set_up(ring, name, &error) == 0)
        return 1;
    release(ring);
    return bind_fail(L, &error);
}

static int get_fd(lua_State *L)
{
    lua_pushinteger(L, check_ring(L)->fd);
    return 1;
}

static int mark(lua_State *L)
{
    struct map_ring *ring = check_ring(L);
    bpf_ring_mark(&ring->ring);
    ring->marked_at = clock_ns(CLOCK_MONOTONIC);
    ring->is_full = false;
    return 0;
}

/* take() -> the next record; nothing at the mark, or at one that is still being written */
static int take(lua_State *L)
{
    struct map_ring *ring = check_ring(L);
    uint64_t waiting = __atomic_load_n(ring->ring.producer, __ATOMIC_ACQUIRE) - ring->ring.tail;
    size_t size;
    const char *data = bpf_ring_next(&ring->ring, &size);
    if (!data)
        return 0;
    ring->records++;
    ring->longest = size > ring->longest ? size : ring->longest;
    bool is_full = waiting + BPF_RINGBUF_HDR_SZ + ring->longest + 7 >= ring->ring.size;
    ring->times_full += is_full && !ring->is_full;
    ring->is_full |= is_full;
    lua_createtable(L, 0, 2);
    bind_set_integer(L, "time", (lua_Integer)ring->marked_at);
    lua_pushlstring(L, data, size);
    lua_setfield(L, -2, "data");
    bpf_ring_release(&ring->ring);
    return 1;
}

static int get_counts(lua_State *L)
{
    const struct map_ring *ring = check_ring(L);
    lua_newtable(L);
    bind_set_integer(L, "records", (lua_Integer)ring->records);
    bind_set_integer(L, "times_full", (lua_Integer)ring->times_full);
    bind_set_integer(L, "buffer", (lua_Integer)ring->ring.size);
    return 1;
}

static int close_ring(lua_State *L)
{
    release(luaL_checkudata(L, 1, RING));
    return 0;
}

void bind_open_map_ring(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"fd", get_fd}, {"mark", mark}, {"take", take}, {"counts", get_counts}, {NULL, NULL}};
    bind_lending_class(L, RING, methods, close_ring);
    lua_pushcfunction(L, open_ring);
    lua_setfield(L, -2, "map_ring");
}
