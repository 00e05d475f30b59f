/* core.ledger(is_for_peak, is_launched): one process's blocks, for prof.allocations. */
#include "sampler/allocations/ledger.h"

#include "bind/data/values.h"

#define LEDGER "prof.ledger"

static struct ledger *check_ledger(lua_State *L)
{
    struct ledger *ledger = luaL_checkudata(L, 1, LEDGER);
    if (ledger->has_failed)
        luaL_error(L, "not enough memory");
    return ledger;
}

static uint64_t word(lua_State *L, int index)
{
    return (uint64_t)luaL_optinteger(L, index, 0);
}

static int open_ledger(lua_State *L)
{
    bool is_for_peak = lua_toboolean(L, 1), is_launched = lua_toboolean(L, 2);
    struct ledger *ledger = bind_new(L, LEDGER, sizeof *ledger, 0);
    ledger->is_for_peak = is_for_peak;
    ledger->collections.is_seen_whole = is_launched;
    return 1;
}

/* add(site, block) */
static int add(lua_State *L)
{
    struct block block = {.address = (uint64_t)bind_get_integer(L, 3, "address", 0),
                          .base = (uint64_t)bind_get_integer(L, 3, "base", 0),
                          .asked = (uint64_t)bind_get_integer(L, 3, "asked", 0),
                          .size = (uint64_t)bind_get_integer(L, 3, "size", 0),
                          .time = (uint64_t)bind_get_integer(L, 3, "ended", 0),
                          .heap = (uint64_t)bind_get_integer(L, 3, "heap", 0),
                          .site = (uint32_t)word(L, 2),
                          .is_mapping = bind_get_boolean(L, 3, "is_mapping"),
                          .is_collected = bind_get_boolean(L, 3, "is_collected")};
    ledger_add(check_ledger(L), block);
    return 0;
}

/* find(address) -> the block's time, and whether it is a mapping; or nothing */
static int find(lua_State *L)
{
    const struct block *block = ledger_find(check_ledger(L), word(L, 2));
    if (!block)
        return 0;
    lua_pushinteger(L, (lua_Integer)block->time);
    lua_pushboolean(L, block->is_mapping);
    return 2;
}

static int set_base(lua_State *L)
{
    ledger_set_base(check_ledger(L), word(L, 2), word(L, 3));
    return 0;
}

static int withdraw(lua_State *L)
{
    ledger_withdraw(check_ledger(L), word(L, 2));
    return 0;
}

/* free(address, time, run, tid) */
static int free_block(lua_State *L)
{
    ledger_free(check_ledger(L), (struct release){word(L, 2), word(L, 3), word(L, 4), (uint32_t)word(L, 5)});
    return 0;
}

static int unmap(lua_State *L)
{
    ledger_unmap(check_ledger(L), word(L, 2), word(L, 3));
    return 0;
}

static int destroy_heap(lua_State *L)
{
    ledger_destroy_heap(check_ledger(L), word(L, 2));
    return 0;
}

static int note_exec(lua_State *L)
{
    ledger_note_exec(check_ledger(L));
    return 0;
}

static int note_closing(lua_State *L)
{
    ledger_note_closing(check_ledger(L), (uint32_t)word(L, 2));
    return 0;
}

static int note_collection(lua_State *L)
{
    collections_note_whole(&check_ledger(L)->collections, word(L, 2));
    return 0;
}

/* each(function(site, size, asked)) -> the bytes that may be garbage */
static int each(lua_State *L)
{
    size_t cursor = 0;
    uint64_t unjudged = 0;
    for (const struct block *next; (next = ledger_next(check_ledger(L), &cursor, &unjudged));) {
        lua_pushvalue(L, 2);
        lua_pushinteger(L, next->site);
        lua_pushinteger(L, (lua_Integer)next->size);
        lua_pushinteger(L, (lua_Integer)next->asked);
        lua_call(L, 3, 0);
    }
    lua_pushinteger(L, (lua_Integer)unjudged);
    return 1;
}

static int close_ledger(lua_State *L)
{
    ledger_clear(luaL_checkudata(L, 1, LEDGER));
    return 0;
}

void bind_open_ledger(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"add", add},
        {"find", find},
        {"set_base", set_base},
        {"withdraw", withdraw},
        {"free", free_block},
        {"unmap", unmap},
        {"destroy_heap", destroy_heap},
        {"note_exec", note_exec},
        {"note_closing", note_closing},
        {"note_collection", note_collection},
        {"each", each},
        {NULL, NULL},
    };
    bind_class(L, LEDGER, methods, close_ledger);
    lua_pushcfunction(L, open_ledger);
    lua_setfield(L, -2, "ledger");
}
