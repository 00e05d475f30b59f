#include "bind/task_filter.h"

#include <stdbool.h>
#include <string.h>

static void compile_glob(const char *glob, struct filter_test *test)
{
    unsigned matched = 0;
    for (; *glob; glob++) {
        if (*glob == '*') {
            test->stars |= 1ULL << matched;
            continue;
        }
        if (++matched >= 64)
            return; /* longer than any thread's name: it accepts nothing */
        for (unsigned letter = 0; letter < 256; letter++) {
            if (*glob == '?' || letter == (unsigned char)*glob)
                test->letters[letter] |= 1ULL << matched;
        }
    }
    test->accept = 1ULL << matched;
}

/* Pushes a field that must be a list of at most `limit` items, and returns its length. */
static int push_list(lua_State *L, int index, const char *key, int limit)
{
    if (lua_getfield(L, index, key) != LUA_TTABLE || lua_rawlen(L, -1) > (size_t)limit)
        luaL_error(L, "a kernel filter's '%s' must be a list of at most %d", key, limit);
    return (int)lua_rawlen(L, -1);
}

static void read_test(lua_State *L, struct filter_test *test)
{
    static const char *const fields[] = {"pid",    "tid",  "uid",   "cpu", "kernel",
                                         "cgroup", "comm", "value", NULL};
    int index = lua_gettop(L);
    lua_getfield(L, index, "field");
    test->field = (__u32)luaL_checkoption(L, -1, NULL, fields);
    test->name = (__u32)bind_get_integer(L, index, "number", 0);
    if (lua_getfield(L, index, "glob") != LUA_TNIL) {
        compile_glob(luaL_checkstring(L, -1), test);
        return;
    }
    for (int count = push_list(L, index, "ranges", MAX_FILTER_RANGES), i = 0; i < count; i++) {
        lua_geti(L, -1, i + 1);
        lua_geti(L, -1, 1);
        lua_geti(L, -2, 2);
        lua_Integer low = luaL_checkinteger(L, -2), high = luaL_checkinteger(L, -1);
        test->ranges[i].low = (__u64)low;
        test->ranges[i].count = high < low ? 0 : (__u64)high - (__u64)low + 1;
        lua_pop(L, 3);
    }
}

void bind_check_task_filter(lua_State *L, int index, struct task_filter *filter)
{
    memset(filter, 0, sizeof *filter);
    int count = push_list(L, index, "tests", MAX_FILTER_TESTS), tests = lua_gettop(L);
    filter->test_count = (__u32)count;
    for (int i = 0; i < count; i++) {
        lua_geti(L, tests, i + 1);
        read_test(L, &filter->tests[i]);
        filter->tests_values |= filter->tests[i].field == FIELD_VALUE;
        lua_settop(L, tests);
    }
    push_list(L, index, "truth", 1 << MAX_FILTER_TESTS);
    for (int results = 0; results < 1 << count; results++) {
        lua_geti(L, -1, results);
        filter->truth[results] = (__u8)lua_toboolean(L, -1);
        lua_pop(L, 1);
    }
    /* Without it, a sample whose value is not known yet is kept. */
    bool has_second = lua_getfield(L, index, "truth_so_far") == LUA_TTABLE;
    for (int results = 0; results < 1 << count; results++) {
        filter->truth[results] |=
            !has_second || lua_geti(L, tests + 2, results) == LUA_TNIL || lua_toboolean(L, -1) ? 2 : 0;
        lua_settop(L, tests + 2);
    }
    lua_pop(L, 3);
}
