/* core.session(options, symbolizer): the handle behind prof.sampler, which has checked the options. */
#include <unistd.h>

#include "bind/data/inspection.h"
#include "bind/data/values.h"
#include "bind/event.h"
#include "bind/frames.h"
#include "bind/naming.h"
#include "bind/task_filter.h"
#include "bind/totals.h"
#include "runtime/registry.h"
#include "sampler/session.h"
#include "sampler/values/scopes.h"

#define SESSION "prof.session"

struct session_handle {
    struct session *session;
    struct scopes *scopes;
    pid_t owner;
    bool counts_blocks;
};

static struct session *check_session(lua_State *L)
{
    struct session_handle *handle = luaL_checkudata(L, 1, SESSION);
    luaL_argcheck(L, handle->session, 1, "the sampler is closed");
    if (handle->owner != getpid())
        luaL_error(L, "the sampler belongs to the process that this one was forked from");
    return handle->session;
}

static int push_outcome(lua_State *L, int result, const struct error *error)
{
    if (result < 0)
        return bind_fail(L, error);
    lua_pushboolean(L, true);
    return 1;
}

static void read_options(lua_State *L, struct session_options *options)
{
    static const char *const backends[] = {
        [BACKEND_BPF] = "bpf", [BACKEND_PERF] = "perf", [BACKEND_PTRACE] = "ptrace", NULL};
    static const char *const blocks[] = {[BLOCKS_NONE] = "none",
                                         [BLOCKS_ALL] = "all",
                                         [BLOCKS_AT_PEAK] = "peak",
                                         [BLOCKS_UNFREED] = "unfreed",
                                         NULL};
    lua_getfield(L, 1, "blocks");
    enum counted_blocks counted = luaL_checkoption(L, -1, "none", blocks);
    lua_getfield(L, 1, "backend");
    *options = (struct session_options){
        .blocks = counted,
        .backend = luaL_checkoption(L, -1, NULL, backends),
        .may_stop = bind_get_boolean(L, 1, "may_stop"),
        .blocked = bind_get_boolean(L, 1, "blocked"),
        .preempted = bind_get_boolean(L, 1, "preempted"),
        .coroutines = bind_get_boolean(L, 1, "coroutines"),
        .probes = bind_get_boolean(L, 1, "probes"),
        .calls = bind_get_boolean(L, 1, "calls"),
        .wakers = bind_get_boolean(L, 1, "wakers"),
        .values = bind_get_boolean(L, 1, "values"),
        .end_values = bind_get_boolean(L, 1, "end_values"),
        .scopes_of_probes = (unsigned)bind_get_integer(L, 1, "scopes", 0),
        .with_address = (unsigned)bind_get_integer(L, 1, "with_address", 0),
        .address_flags = (unsigned)bind_get_integer(L, 1, "address_flags", 0),
        .mapping_flags = (unsigned)bind_get_integer(L, 1, "mapping_flags", 0),
        .max_labels = (size_t)bind_get_integer(L, 1, "max_labels", 0),
        .kernel_stacks = bind_get_boolean(L, 1, "kernel_stacks"),
        .user_stacks = bind_get_boolean(L, 1, "user_stacks"),
        .frame_pointers = bind_get_boolean(L, 1, "frame_pointers"),
        .follow = bind_get_boolean(L, 1, "follow"),
        .keep = bind_get_boolean(L, 1, "keep"),
        .timeline = bind_get_boolean(L, 1, "timeline"),
        .wide = bind_get_boolean(L, 1, "wide"),
        .runtime = (int)bind_get_integer(L, 1, "runtime", 0),
        .depth = (unsigned)bind_get_integer(L, 1, "depth", MAX_USER_FRAMES),
        .rings = (unsigned)bind_get_integer(L, 1, "rings", 0),
        .buffer = (size_t)bind_get_integer(L, 1, "buffer", 0),
        .queue = (size_t)bind_get_integer(L, 1, "queue", 0),
        .interval_ms = (int)bind_get_integer(L, 1, "interval_ms", 100),
    };
    luaL_argcheck(L,
                  options->depth <= MAX_USER_FRAMES && options->rings <= MAX_RINGS &&
                      options->scopes_of_probes <= MAX_SCOPES,
                  1, "out of range");
    luaL_argcheck(L, lua_getfield(L, 1, "events") == LUA_TTABLE && lua_rawlen(L, -1) <= MAX_SAMPLED_EVENTS, 1,
                  "out of range");
    for (int list = lua_gettop(L); options->event_count < lua_rawlen(L, list); lua_settop(L, list)) {
        struct perf_event_attr *event = &options->events[options->event_count++];
        lua_rawgeti(L, list, (lua_Integer)options->event_count);
        lua_getfield(L, list + 1, "event");
        bind_check_event(L, list + 2, event);
        bind_check_encodings(L, list + 2, &options->encodings[options->event_count - 1]);
        event->sample_period = (__u64)bind_get_integer(L, list + 1, "rate", 0);
        event->freq = bind_get_boolean(L, list + 1, "is_frequency");
    }
    luaL_argcheck(L, options->backend != BACKEND_PERF || (options->event_count && !options->blocked), 1,
                  "that needs another back end");
}

static int open_session(lua_State *L)
{
    struct session_options options;
    struct error error;
    read_options(L, &options);
    options.kernel_log = symbolizer_kernel_log(bind_check_symbolizer(L, 2));
    struct session_handle *handle = bind_new(L, SESSION, sizeof *handle, 0);
    handle->owner = getpid();
    handle->counts_blocks = options.blocks;
    options.scopes = &handle->scopes;
    handle->session = session_open(&options, &error);
    return handle->session ? 1 : bind_fail(L, &error);
}

/* add(kind, id or path), or add("command", pid, path) */
static int add(lua_State *L)
{
    static const char *const kinds[] = {"pid", "tid", "command", "self", "cgroup", "all", NULL};
    struct target target = {.kind = luaL_checkoption(L, 2, NULL, kinds)};
    struct error error;
    if (target.kind == TARGET_CGROUP)
        target.path = luaL_checkstring(L, 3);
    else if (target.kind != TARGET_SELF && target.kind != TARGET_ALL)
        target.id = (pid_t)luaL_checkinteger(L, 3);
    if (target.kind == TARGET_COMMAND) {
        target.path = luaL_checkstring(L, 4);
        target.arguments = luaL_checkstring(L, 5);
    }
    return push_outcome(L, session_add(check_session(L), &target, &error), &error);
}

/* probe(number, { flag = true ... }, { { path, offset, semaphore } ... } or a kernel function's name) */
static int add_probe(lua_State *L)
{
    static const struct {
        const char *name;
        unsigned bit;
    } flags[] = {
        {"returns", PROBE_RETURNS},
        {"no_stack", PROBE_NO_STACK},
        {"is_go", PROBE_GO},
        {"loops", PROBE_LOOPS},
        {"is_open", PROBE_OPEN},
        {"trampoline", PROBE_TRAMPOLINE},
        {"is_end", PROBE_END},
        {"after_return", PROBE_AFTER_RETURN},
        {"values", PROBE_VALUES},
        {"end_values", PROBE_END_VALUES},
        {"by_thread", PROBE_BY_THREAD},
        {"scope", PROBE_SCOPE},
    };
    struct probe probe = {.number = (unsigned)luaL_checkinteger(L, 2), .kernel_function = lua_tostring(L, 4)};
    probe.site_count = lua_istable(L, 4) ? lua_rawlen(L, 4) : 0;
    luaL_argcheck(L, probe.kernel_function || probe.site_count, 4, "no sites");
    probe.flags = (unsigned)(bind_get_integer(L, 3, "scope", 1) - 1) % MAX_SCOPES << PROBE_SCOPE_SHIFT;
    static const char *const roles[] = {
        [ROLE_OF_SAMPLES] = "none", [ROLE_BELL] = "bell",       [ROLE_STACK] = "stack",
        [ROLE_CLOSE] = "close",     [ROLE_COLLECT] = "collect", NULL};
    lua_getfield(L, 3, "role");
    probe.flags |= (unsigned)luaL_checkoption(L, -1, "none", roles) << PROBE_ROLE_SHIFT;
    for (size_t i = 0; i < ARRAY_LENGTH(flags); i++)
        probe.flags |= bind_get_boolean(L, 3, flags[i].name) ? flags[i].bit : 0;
    struct site *sites = lua_newuserdatauv(L, probe.site_count * sizeof *sites, 0);
    for (size_t i = 0; i < probe.site_count; i++) {
        lua_rawgeti(L, 4, (lua_Integer)i + 1);
        luaL_argcheck(L, lua_getfield(L, -1, "path") == LUA_TSTRING, 4, "a site has no path");
        sites[i] = (struct site){lua_tostring(L, -1), (__u64)bind_get_integer(L, -2, "offset", 0),
                                 (__u64)bind_get_integer(L, -2, "semaphore", 0)};
        lua_pop(L, 2);
    }
    probe.sites = sites;
    probe.waits = bind_get_boolean(L, 3, "waits");
    struct error error;
    return push_outcome(L, session_add_probe(check_session(L), &probe, &error), &error);
}

/* scope_body(probe's number, file's identity, start, end) */
static int add_scope_body(lua_State *L)
{
    size_t size;
    const char *identity = luaL_checklstring(L, 3, &size);
    struct scope_body body = {(unsigned)luaL_checkinteger(L, 2), .start = (__u64)luaL_checkinteger(L, 4),
                              .end = (__u64)luaL_checkinteger(L, 5)};
    luaL_argcheck(L, size == sizeof body.file, 3, "not a file's identity");
    memcpy(&body.file, identity, size);
    return session_add_scope_body(check_session(L), &body) ? 0 : luaL_error(L, "not enough memory");
}

/* plan(key, steps) */
static int add_plan(lua_State *L)
{
    struct capture_plan plan;
    struct error error;
    bind_check_plan(L, 3, &plan);
    return push_outcome(L, session_add_plan(check_session(L), (__u32)luaL_checkinteger(L, 2), &plan, &error),
                        &error);
}

/* tracepoint(id, event, member), both from 0 */
static int add_tracepoint(lua_State *L)
{
    struct error error;
    __u64 cookie = TRACEPOINT_COOKIE((__u64)luaL_checkinteger(L, 3), (__u64)luaL_checkinteger(L, 4));
    return push_outcome(
        L, session_add_tracepoint(check_session(L), (__u64)luaL_checkinteger(L, 2), cookie, &error), &error);
}

/* next_file() -> a handle that holds the file open, its path, and one by which we reach it; or nothing */
static int next_file(lua_State *L)
{
    struct object **handle = bind_new_elf(L);
    if (!(*handle = session_next_file(check_session(L))))
        return 0;
    char path[OWN_PATH_SIZE];
    object_own_path(*handle, path);
    lua_pushstring(L, (*handle)->path);
    lua_pushstring(L, path);
    return 3;
}

static int enable(lua_State *L)
{
    struct error error;
    return push_outcome(L, session_enable(check_session(L), lua_toboolean(L, 2), &error), &error);
}

static int inspect_target(lua_State *L)
{
    return bind_inspect(L, check_session);
}

/* rate(event, value, is_frequency) */
static int set_rate(lua_State *L)
{
    struct error error;
    size_t event = (size_t)luaL_checkinteger(L, 2) - 1;
    struct rate rate = {(__u64)luaL_checkinteger(L, 3), lua_toboolean(L, 4)};
    luaL_argcheck(L, event < MAX_SAMPLED_EVENTS, 2, "out of range");
    return push_outcome(L, session_set_rate(check_session(L), event, rate, &error), &error);
}

static int set_filter(lua_State *L)
{
    struct task_filter filter;
    bool any = !lua_isnoneornil(L, 2);
    if (any)
        bind_check_task_filter(L, 2, &filter);
    lua_pushboolean(L, session_set_filter(check_session(L), any ? &filter : NULL));
    return 1;
}

static int hand_over(lua_State *L)
{
    session_hand_over(check_session(L), (size_t)luaL_checkinteger(L, 2));
    return 0;
}

/* scope(number) for the calling thread, or scope(number, coroutine, presumed) */
static int set_scope(lua_State *L)
{
    struct session *session = check_session(L);
    const struct session_handle *handle = lua_touserdata(L, 1);
    uint32_t scope = (uint32_t)luaL_checkinteger(L, 2);
    uintptr_t coroutine = (uintptr_t)lua_tothread(L, 3);
    bool is_set =
        coroutine ? scopes_set_coroutine(handle->scopes, coroutine, scope, (uint32_t)luaL_checkinteger(L, 4))
                  : session_set_scope(session, scope);
    return is_set ? 0 : luaL_error(L, "not enough memory");
}

static int flush(lua_State *L)
{
    session_flush(check_session(L));
    return 0;
}

static int get_fd(lua_State *L)
{
    lua_pushinteger(L, session_fd(check_session(L)));
    return 1;
}

static int poll_session(lua_State *L)
{
    lua_pushboolean(L, session_poll(check_session(L)));
    return 1;
}

static void push_counts(lua_State *L, const struct session_counts *counts)
{
    static const char *const losses[LOSS_COUNT] = {
        [LOSS_RING] = "ring",           [LOSS_BUSY] = "busy",     [LOSS_QUEUE] = "queue",
        [LOSS_MALFORMED] = "malformed", [LOSS_MEMORY] = "memory", [LOSS_UNFINISHED] = "unfinished",
    };
    const struct {
        const char *name;
        __u64 value;
    } fields[] = {
        {"taken", counts->taken},
        {"samples", counts->samples},
        {"weight", counts->weight},
        {"filtered", counts->filtered},
        {"copied", counts->copied},
        {"unqueued", counts->unqueued},
        {"throttles", counts->throttles},
        {"lost_changes", counts->lost_changes},
        {"untracked", counts->untracked},
        {"detached", counts->detached},
        {"drain_time", counts->drain_ns},
        {"kernel_time", counts->kernel_ns},
        {"stale_probes", counts->stale_probes},
        {"unopened", counts->unopened},
        {"unread", counts->unread},
        {"label_overflow", counts->label_overflow},
        {"stops", counts->stops},
        {"stopped_time", counts->stopped_ns},
        {"cut_short", counts->cut_short},
        {"made_up", counts->made_up_ns},
        {"slid", counts->slid_ns},
        {"looks", counts->looks},
        {"look_time", counts->look_ns},
        {"buffer", counts->buffer},
        {"kernel_memory", counts->kernel_bytes},
    };
    lua_newtable(L);
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        bind_set_integer(L, fields[i].name, (lua_Integer)fields[i].value);
    if (counts->detached) {
        lua_pushstring(L, counts->detached_comm);
        lua_setfield(L, -2, "detached_comm");
    }
    lua_newtable(L);
    for (int event = 0; event < MAX_SAMPLED_EVENTS; event++) {
        lua_pushinteger(L, (lua_Integer)counts->counted[event]);
        lua_rawseti(L, -2, event + 1);
    }
    lua_setfield(L, -2, "counted");
    bind_set_boolean(L, "sees_kernel", counts->sees_kernel);
    lua_newtable(L);
    for (int loss = 0; loss < LOSS_COUNT; loss++)
        bind_set_integer(L, losses[loss], (lua_Integer)counts->lost[loss]);
    lua_setfield(L, -2, "lost_by");
    lua_newtable(L);
    for (int status = 0; status < STATUS_COUNT; status++)
        bind_set_integer(L, bind_status_name(status), (lua_Integer)counts->status[status]);
    lua_setfield(L, -2, "status");
}

static int get_counts(lua_State *L)
{
    struct session_counts counts;
    session_count(check_session(L), &counts);
    push_counts(L, &counts);
    return 1;
}

static int get_totals(lua_State *L)
{
    struct totals **totals = bind_new_totals(L);
    *totals = session_totals(check_session(L));
    return 1;
}

/* cut() -> the counts at that moment. totals() then gives the next totals. */
static int cut(lua_State *L)
{
    struct session_counts counts;
    struct session *session = check_session(L);
    if (((struct session_handle *)lua_touserdata(L, 1))->counts_blocks)
        return luaL_error(
            L, "a session that counts blocks can be neither cut nor filtered, and must keep its totals");
    if (!session_cut(session, &counts))
        return luaL_error(L, "not enough memory");
    push_counts(L, &counts);
    return 1;
}

/* settle_blocks() -> the bytes that may be garbage, and how many processes are missing */
static int settle_blocks(lua_State *L)
{
    struct allocations_outcome outcome = session_settle_blocks(check_session(L));
    lua_pushinteger(L, (lua_Integer)outcome.unjudged);
    lua_pushinteger(L, (lua_Integer)outcome.unreached);
    return 2;
}

/* A forked child has no drain thread and shares the parent's events, so it touches nothing. */
static int close_session(lua_State *L)
{
    struct session_handle *handle = luaL_checkudata(L, 1, SESSION);
    if (handle->owner == getpid())
        session_close(handle->session);
    handle->session = NULL;
    return 0;
}

void bind_open_session(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"add", add},
        {"probe", add_probe},
        {"enable", enable},
        {"inspect", inspect_target},
        {"rate", set_rate},
        {"filter", set_filter},
        {"hand_over", hand_over},
        {"scope", set_scope},
        {"flush", flush},
        {"fd", get_fd},
        {"poll", poll_session},
        {"counts", get_counts},
        {"totals", get_totals},
        {"cut", cut},
        {"settle_blocks", settle_blocks},
        {"next_file", next_file},
        {"plan", add_plan},
        {"scope_body", add_scope_body},
        {"tracepoint", add_tracepoint},
        {NULL, NULL},
    };
    bind_class(L, SESSION, methods, close_session);
    bind_open_totals(L);
    bind_open_inspection(L);
    lua_newtable(L);
    for (size_t i = 0; i < runtime_count; i++) {
        if (runtime_registry[i].runtime->instance_label)
            bind_set_string(L, runtime_registry[i].runtime->instance_label, "instance");
        if (runtime_registry[i].runtime->unit_label)
            bind_set_string(L, runtime_registry[i].runtime->unit_label, "activity");
    }
    bind_set_string(L, "vm_state", "activity");
    lua_setfield(L, -2, "runtime_labels");
    lua_pushcfunction(L, open_session);
    lua_setfield(L, -2, "session");
}
