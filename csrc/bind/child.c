/* core.spawn(argv): a command that waits for :release(). */
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "bind/bind.h"

#define CHILD "prof.child"

struct child_handle {
    struct child child;
    int exit_fd;
};

static struct child_handle *check_child(lua_State *L)
{
    struct child_handle *handle = luaL_checkudata(L, 1, CHILD);
    luaL_argcheck(L, handle->child.pid, 1, "the command's handle is closed");
    return handle;
}

static int spawn(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    size_t count = lua_rawlen(L, 1);
    luaL_argcheck(L, count > 0, 1, "the command is empty");
    const char **argv = lua_newuserdatauv(L, (count + 1) * sizeof *argv, 0);
    for (size_t i = 0; i < count; i++) {
        size_t length;
        luaL_argcheck(L, lua_rawgeti(L, 1, (lua_Integer)i + 1) == LUA_TSTRING, 1,
                      "a list of strings expected");
        argv[i] = lua_tolstring(L, -1, &length);
        luaL_argcheck(L, strlen(argv[i]) == length, 1, "an argument holds a zero byte");
        lua_pop(L, 1);
    }
    argv[count] = NULL;
    struct child_handle *handle = bind_new(L, CHILD, sizeof *handle, 0);
    struct error error;
    if (child_spawn(&handle->child, (char *const *)argv, &error) < 0)
        return bind_fail(L, &error);
    handle->exit_fd = (int)syscall(SYS_pidfd_open, handle->child.pid, 0);
    return 1;
}

static int get_path(lua_State *L)
{
    lua_pushstring(L, check_child(L)->child.path);
    return 1;
}

static int get_pid(lua_State *L)
{
    lua_pushinteger(L, check_child(L)->child.pid);
    return 1;
}

/* Readable once it has exited. Negative before Linux 5.3, which core.wait takes as never readable. */
static int get_fd(lua_State *L)
{
    lua_pushinteger(L, check_child(L)->exit_fd);
    return 1;
}

static int release(lua_State *L)
{
    struct child *child = &check_child(L)->child;
    luaL_argcheck(L, !child->released, 1, "the command has already run");
    struct error error;
    if (child_release(child, &error) < 0)
        return bind_fail(L, &error);
    lua_pushboolean(L, 1);
    return 1;
}

static lua_Integer nanoseconds(struct timeval time)
{
    return (lua_Integer)time.tv_sec * 1000000000 + (lua_Integer)time.tv_usec * 1000;
}

/* wait(block) -> exit status, user and kernel nanoseconds, peak resident bytes, voluntary switches; nothing
 * while it runs */
static int wait_for_exit(lua_State *L)
{
    struct child *child = &check_child(L)->child;
    if (!child->released || !child_wait(child, lua_toboolean(L, 2)))
        return 0;
    lua_pushinteger(L, child->status);
    lua_pushinteger(L, nanoseconds(child->usage.ru_utime));
    lua_pushinteger(L, nanoseconds(child->usage.ru_stime));
    lua_pushinteger(L, (lua_Integer)child->usage.ru_maxrss * 1024);
    lua_pushinteger(L, child->usage.ru_nvcsw);
    return 5;
}

/* usage() -> as core.usage gives it; nothing while it runs */
static int get_usage(lua_State *L)
{
    struct child *child = &check_child(L)->child;
    if (!child->released || !child_wait(child, false))
        return 0;
    bind_push_usage(L, &child->usage);
    return 1;
}

static int send_signal(lua_State *L)
{
    struct child *child = &check_child(L)->child;
    int number = (int)luaL_checkinteger(L, 2);
    lua_pushboolean(L, !child_wait(child, false) && kill(child->pid, number) == 0);
    return 1;
}

static int close_child(lua_State *L)
{
    struct child_handle *handle = luaL_checkudata(L, 1, CHILD);
    if (handle->child.pid)
        file_close(&handle->exit_fd);
    child_close(&handle->child);
    return 0;
}

void bind_open_child(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"pid", get_pid},        {"path", get_path},    {"fd", get_fd},       {"release", release},
        {"wait", wait_for_exit}, {"kill", send_signal}, {"usage", get_usage}, {NULL, NULL},
    };
    bind_class(L, CHILD, methods, close_child);
    lua_pushcfunction(L, spawn);
    lua_setfield(L, -2, "spawn");
}
