/* Work of a known size, against which `prof doctor --self-test` checks counters. */
#include <sys/mman.h>
#include <unistd.h>

#include "bind/bind.h"

/* known_loop(turns): two instructions a turn, of which one is a branch */
static int run_loop(lua_State *L)
{
    lua_Integer turns = luaL_checkinteger(L, 1);
    luaL_argcheck(L, turns > 0, 1, "out of range");
#ifdef __aarch64__
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
#else
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#endif
    return 0;
}

/* known_faults(count) */
static int touch_pages(lua_State *L)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), size = page * (uint16_t)luaL_checkinteger(L, 1);
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return luaL_error(L, "not enough memory");
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += page)
        ((volatile char *)memory)[at] = 1;
    munmap(memory, size);
    return 0;
}

void bind_open_known_work(lua_State *L)
{
    luaL_setfuncs(
        L, (const luaL_Reg[]){{"known_loop", run_loop}, {"known_faults", touch_pages}, {NULL, NULL}}, 0);
}
