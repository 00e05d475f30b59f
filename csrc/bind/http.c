/* core.http(): a client with a request in each of its slots, from 1 to core.http_slots. */
#include "base/http.h"
#include "bind/bind.h"

#define HTTP "prof.http"
#define MAX_HEADERS 32

static struct http *check_http(lua_State *L)
{
    struct http **http = luaL_checkudata(L, 1, HTTP);
    luaL_argcheck(L, *http, 1, "the HTTP client is closed");
    return *http;
}

static int open_http(lua_State *L)
{
    struct http **http = bind_new(L, HTTP, sizeof(struct http *), 0);
    struct error error;
    *http = http_open(&error);
    return *http ? 1 : bind_fail(L, &error);
}

/* post(slot, url, body, seconds, ca_file or nil, header...) -> true */
static int post(lua_State *L)
{
    struct http *http = check_http(L);
    const char *headers[MAX_HEADERS + 1] = {0};
    lua_Integer slot = luaL_checkinteger(L, 2);
    luaL_argcheck(L, slot >= 1 && slot <= HTTP_SLOTS, 2, "out of range");
    struct http_request request = {.url = luaL_checkstring(L, 3), .headers = headers};
    request.body = luaL_checklstring(L, 4, &request.body_size);
    request.timeout_ms = (long)(luaL_checknumber(L, 5) * 1000) + 1;
    request.ca_file = luaL_optstring(L, 6, NULL);
    for (int i = 0; 7 + i <= lua_gettop(L); i++) {
        luaL_argcheck(L, i < MAX_HEADERS, 7 + i, "too many headers");
        headers[i] = luaL_checkstring(L, 7 + i);
    }
    struct error error;
    if (http_post(http, (size_t)slot - 1, &request, &error) < 0)
        return bind_fail(L, &error);
    lua_pushboolean(L, 1);
    return 1;
}

/* wait(milliseconds) -> { slot, status, retry_after, body, failure }, or nothing if none has ended */
static int wait_for_response(lua_State *L)
{
    const struct http_response *response = http_wait(check_http(L), (int)luaL_checkinteger(L, 2));
    if (!response)
        return 0;
    lua_newtable(L);
    bind_set_integer(L, "slot", (lua_Integer)response->slot + 1);
    bind_set_integer(L, "status", response->status);
    bind_set_integer(L, "retry_after", response->retry_after);
    bind_set_string(L, "failure", response->failure);
    lua_pushlstring(L, response->body, response->body_size);
    lua_setfield(L, -2, "body");
    return 1;
}

static int close_http(lua_State *L)
{
    struct http **http = luaL_checkudata(L, 1, HTTP);
    http_close(*http);
    *http = NULL;
    return 0;
}

void bind_open_http(lua_State *L)
{
    bind_class(L, HTTP, (const luaL_Reg[]){{"post", post}, {"wait", wait_for_response}, {NULL, NULL}},
               close_http);
    lua_pushcfunction(L, open_http);
    lua_setfield(L, -2, "http");
    bind_set_integer(L, "http_slots", HTTP_SLOTS);
}
