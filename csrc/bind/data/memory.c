/* core.memory(pid): the handle behind prof.memory. */
#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "bind/data/values.h"
#include "process/memory.h"

#define MEMORY "prof.memory"

struct memory_handle {
    struct reader reader;
    int process; /* tells when the pid may have become another's; negative before Linux 5.3 */
};

static int open_memory(lua_State *L)
{
    pid_t pid = (pid_t)luaL_checkinteger(L, 1);
    struct memory_handle *handle = bind_new(L, MEMORY, sizeof *handle, 0);
    *handle = (struct memory_handle){{.pid = pid}, (int)syscall(SYS_pidfd_open, pid, 0)};
    return 1;
}

/* read(address, size) -> as many bytes as are there, of which there is at least one */
static int read_bytes(lua_State *L)
{
    uint64_t address = (uint64_t)luaL_checkinteger(L, 2);
    size_t size = (size_t)luaL_checkinteger(L, 3);
    luaL_Buffer buffer;
    char *bytes = luaL_buffinitsize(L, &buffer, size);
    struct memory_handle *handle = luaL_checkudata(L, 1, MEMORY);
    luaL_argcheck(L, handle->reader.pid, 1, "the memory is closed");
    handle->reader.thread = 0; /* the one that stood in may have gone, and its id to a stranger */
    ssize_t got = reader_read(&handle->reader, address, bytes, size);
    int code = errno;
    bool is_gone = poll(&(struct pollfd){handle->process, POLLIN, 0}, 1, 0) > 0;
    if (got < 0 || is_gone) {
        errno = is_gone ? ESRCH : code;
        return luaL_fileresult(L, 0, NULL);
    }
    luaL_pushresultsize(&buffer, (size_t)got);
    return 1;
}

static int close_memory(lua_State *L)
{
    struct memory_handle *handle = luaL_checkudata(L, 1, MEMORY);
    if (handle->reader.pid)
        file_close(&handle->process);
    handle->reader.pid = 0;
    return 0;
}

void bind_open_memory(lua_State *L)
{
    bind_class(L, MEMORY, (const luaL_Reg[]){{"read", read_bytes}, {NULL, NULL}}, close_memory);
    lua_pushcfunction(L, open_memory);
    lua_setfield(L, -2, "memory");
}
