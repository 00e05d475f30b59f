/* What prof.files needs beyond Lua's io library. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/output.h"
#include "bind/bind.h"

#define LOCK "prof.lock"
#define OUTPUT "prof.output"

static const char *check_path(lua_State *L, int index)
{
    size_t length;
    const char *path = luaL_checklstring(L, index, &length);
    luaL_argcheck(L, strlen(path) == length, index, "the path holds a zero byte");
    return path;
}

static int push_output_result(lua_State *L, bool ok)
{
    static const struct error foreign = {.code = EACCES, .message = "it is another user's link or FIFO"};
    return !ok && errno == OUTPUT_FOREIGN ? bind_fail(L, &foreign) : luaL_fileresult(L, ok, NULL);
}

/* open_output(path, private) -> a file that appears when it is committed, and not at all if it is only closed
 */
static int open_output(lua_State *L)
{
    const char *path = check_path(L, 1);
    enum output_access access = lua_toboolean(L, 2) ? OUTPUT_PRIVATE : OUTPUT_FOR_CALLER;
    return output_open(bind_new(L, OUTPUT, sizeof(struct output), 0), path, access)
               ? 1
               : push_output_result(L, false);
}

static struct output *check_output(lua_State *L)
{
    struct output *output = luaL_checkudata(L, 1, OUTPUT);
    luaL_argcheck(L, output->file, 1, "the file is closed");
    return output;
}

/* output:write(list of strings) -> true */
static int write_parts(lua_State *L)
{
    FILE *file = check_output(L)->file;
    luaL_checktype(L, 2, LUA_TTABLE);
    bool ok = true;
    for (lua_Integer i = 1; ok && lua_rawgeti(L, 2, i) == LUA_TSTRING; i++) {
        size_t size;
        const char *part = lua_tolstring(L, -1, &size);
        ok = fwrite(part, 1, size, file) == size;
        lua_pop(L, 1);
    }
    /* A child that is forked meanwhile must find nothing to write again. */
    return push_output_result(L, ok && fflush(file) == 0);
}

static int commit_output(lua_State *L)
{
    return push_output_result(L, output_commit(check_output(L)));
}

static int close_output(lua_State *L)
{
    output_discard(luaL_checkudata(L, 1, OUTPUT));
    return 0;
}

static int can_write_file(lua_State *L)
{
    return push_output_result(L, output_possible(check_path(L, 1)));
}

/* file_status(path) -> { kind, size, modified, owner, mode } */
static int file_status(lua_State *L)
{
    const char *path = check_path(L, 1);
    struct stat status;
    if (stat(path, &status) < 0)
        return luaL_fileresult(L, 0, path);
    lua_newtable(L);
    bind_set_string(L, "kind",
                    S_ISREG(status.st_mode)   ? "file"
                    : S_ISDIR(status.st_mode) ? "folder"
                                              : "other");
    bind_set_integer(L, "size", status.st_size);
    bind_set_integer(
        L, "modified",
        (lua_Integer)((uint64_t)status.st_mtim.tv_sec * 1000000000U + (uint64_t)status.st_mtim.tv_nsec));
    bind_set_integer(L, "owner", status.st_uid);
    bind_set_integer(L, "mode", status.st_mode & 0777);
    return 1;
}

/* make_folder(path, mode) -> true, also if it is there */
static int make_folder(lua_State *L)
{
    const char *path = check_path(L, 1);
    return luaL_fileresult(L, mkdir(path, (mode_t)luaL_checkinteger(L, 2)) == 0 || errno == EEXIST, path);
}

/* lock_folder(path) -> a handle; the lock ends with it, or with the process */
static int lock_folder(lua_State *L)
{
    const char *path = check_path(L, 1);
    int *fd = bind_new(L, LOCK, sizeof *fd, 0);
    *fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*fd >= 0 && flock(*fd, LOCK_EX | LOCK_NB) == 0)
        return 1;
    file_close(fd);
    return luaL_fileresult(L, 0, path);
}

static int unlock(lua_State *L)
{
    file_close(luaL_checkudata(L, 1, LOCK));
    return 0;
}

void bind_open_files(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"open_output", open_output}, {"can_write_file", can_write_file}, {"file_status", file_status},
        {"make_folder", make_folder}, {"lock_folder", lock_folder},       {NULL, NULL},
    };
    bind_class(L, OUTPUT, (const luaL_Reg[]){{"write", write_parts}, {"commit", commit_output}, {NULL, NULL}},
               close_output);
    bind_class(L, LOCK, (const luaL_Reg[]){{NULL, NULL}}, unlock);
    luaL_setfuncs(L, functions, 0);
}
