/* The few system services that Lua's standard library lacks. */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/vector.h"
#include "bind/bind.h"

#define FOLDER "prof.folder"
#define MAX_WAITED 16

/* Signal dispositions belong to the process, so this state cannot be anything but global. */
static atomic_int caught_signal;
static atomic_bool caught_from_terminal, is_watched;
static _Atomic uint64_t first_stop_time;

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (!is_watched) { /* the script has never asked, so it would not notice */
        signal(number, SIG_DFL);
        raise(number);
    }
    if (number != SIGHUP) {
        /* A later request ends prof at once; one that follows closely is the same one, sent to the group. */
        uint64_t now = clock_ns(CLOCK_MONOTONIC), first = 0;
        if (!atomic_compare_exchange_strong(&first_stop_time, &first, now) && now - first > NS_PER_SECOND) {
            signal(number, SIG_DFL);
            raise(number);
        }
    } else if (caught_signal) {
        return;
    }
    caught_from_terminal = info->si_code == SI_KERNEL;
    caught_signal = number;
}

static void on_failed_write(int number)
{
    (void)number;
}

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) < 0 || action.sa_handler == SIG_IGN;
}

static int catch_signals(lua_State *L)
{
    (void)L;
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (!is_ignored(SIGHUP)) /* nohup */
        sigaction(SIGHUP, &action, NULL);
    /* A handler, unlike SIG_IGN, is not passed on to launched commands. */
    if (!is_ignored(SIGPIPE))
        signal(SIGPIPE, on_failed_write);
    if (!is_ignored(SIGXFSZ))
        signal(SIGXFSZ, on_failed_write);
    return 0;
}

/* signal(clear) -> number or nil, whether the terminal sent it to the whole foreground group */
static int get_signal(lua_State *L)
{
    is_watched = true;
    int number = lua_toboolean(L, 1) ? atomic_exchange(&caught_signal, 0) : caught_signal;
    if (!number)
        return 0;
    lua_pushinteger(L, number);
    lua_pushboolean(L, caught_from_terminal);
    return 2;
}

/* now("monotonic" | "realtime" | "thread" | "process") -> nanoseconds */
static int now(lua_State *L)
{
    static const char *const names[] = {"monotonic", "realtime", "thread", "process", NULL};
    static const clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_THREAD_CPUTIME_ID,
                                       CLOCK_PROCESS_CPUTIME_ID};
    lua_pushinteger(L, (lua_Integer)clock_ns(clocks[luaL_checkoption(L, 1, "monotonic", names)]));
    return 1;
}

/* timegm(year, month, day, hour, minute, second) -> seconds since 1970; os.time knows only local time */
static int utc_seconds(lua_State *L)
{
    int fields[6];
    for (int i = 0; i < 6; i++) {
        lua_Integer field = luaL_checkinteger(L, i + 1);
        luaL_argcheck(L, field >= 0 && field <= INT_MAX, i + 1, "out of range");
        fields[i] = (int)field;
    }
    struct tm date = {.tm_year = fields[0] - 1900,
                      .tm_mon = fields[1] - 1,
                      .tm_mday = fields[2],
                      .tm_hour = fields[3],
                      .tm_min = fields[4],
                      .tm_sec = fields[5]};
    lua_pushinteger(L, timegm(&date));
    return 1;
}

/* wait(seconds, fd...) -> the first readable descriptor, or nil after the time or a signal */
static int wait_readable(lua_State *L)
{
    lua_Number seconds = luaL_checknumber(L, 1);
    int count = lua_gettop(L) - 1;
    luaL_argcheck(L, count <= MAX_WAITED, MAX_WAITED + 2, "too many descriptors");
    struct pollfd fds[MAX_WAITED];
    for (int i = 0; i < count; i++)
        fds[i] = (struct pollfd){.fd = (int)luaL_checkinteger(L, i + 2), .events = POLLIN};
    seconds = seconds > 1e9 ? 1e9 : seconds > 0 ? seconds : 0;
    struct timespec timeout = {(time_t)seconds, (long)((seconds - (lua_Number)(time_t)seconds) * 1e9)};
    if (ppoll(fds, (nfds_t)count, &timeout, NULL) <= 0)
        return 0;
    for (int i = 0; i < count; i++) {
        if (fds[i].revents) {
            lua_pushinteger(L, fds[i].fd);
            return 1;
        }
    }
    return 0;
}

/* terminal(fd) -> columns, rows; nothing if it is no terminal */
static int terminal(lua_State *L)
{
    struct winsize size;
    if (ioctl((int)luaL_checkinteger(L, 1), TIOCGWINSZ, &size) < 0)
        return 0;
    lua_pushinteger(L, size.ws_col ? size.ws_col : 80);
    lua_pushinteger(L, size.ws_row ? size.ws_row : 24);
    return 2;
}

static int identity(lua_State *L)
{
    struct utsname system = {0};
    uname(&system);
    lua_newtable(L);
    bind_set_integer(L, "pid", getpid());
    bind_set_integer(L, "tid", gettid());
    bind_set_integer(L, "uid", geteuid());
    bind_set_integer(L, "page_size", sysconf(_SC_PAGESIZE));
    bind_set_string(L, "host", system.nodename);
    bind_set_string(L, "kernel", system.release);
    bind_set_string(L, "machine", system.machine);
    return 1;
}

static int raise_file_limit(lua_State *L)
{
    (void)L;
    child_raise_own_file_limit();
    return 0;
}

/* inode(path) -> its number, and whether it is a folder */
static int inode(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    struct stat status;
    if (stat(path, &status) < 0)
        return luaL_fileresult(L, 0, path);
    lua_pushinteger(L, (lua_Integer)status.st_ino);
    lua_pushboolean(L, S_ISDIR(status.st_mode));
    return 2;
}

static int close_folder(lua_State *L)
{
    DIR **folder = luaL_checkudata(L, 1, FOLDER);
    if (*folder)
        closedir(*folder);
    *folder = NULL;
    return 0;
}

/* list(path) -> the names in a folder, in no order */
static int list(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    DIR **folder = bind_new(L, FOLDER, sizeof(DIR *), 0);
    lua_toclose(L, -1);
    *folder = opendir(path);
    if (!*folder)
        return luaL_fileresult(L, 0, path);
    lua_newtable(L);
    lua_Integer count = 0;
    for (struct dirent *entry; (entry = readdir(*folder));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            lua_pushstring(L, entry->d_name);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

static void push_error_numbers(lua_State *L)
{
    lua_newtable(L);
    for (int number = 1; number <= EHWPOISON; number++) {
        if (strerrorname_np(number))
            bind_set_integer(L, strerrorname_np(number), number);
    }
}

void bind_open_system(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"catch_signals", catch_signals},
        {"signal", get_signal},
        {"now", now},
        {"timegm", utc_seconds},
        {"wait", wait_readable},
        {"terminal", terminal},
        {"identity", identity},
        {"raise_file_limit", raise_file_limit},
        {"list", list},
        {"inode", inode},
        {NULL, NULL},
    };
    bind_class(L, FOLDER, (const luaL_Reg[]){{NULL, NULL}}, close_folder);
    luaL_setfuncs(L, functions, 0);
    push_error_numbers(L);
    lua_setfield(L, -2, "errno");
}
