/*
 * A session's totals as Lua reads them. Lua can raise or collect at any allocation, so every function copies
 * what it needs under the lock and builds its result afterwards. Ids are the totals' own.
 */
#include "bind/totals.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bind/data/values.h"
#include "bind/store/frames.h"
#include "bind/store/stacks.h"
#include "runtime/frames.h"
#include "runtime/registry.h"
#include "sampler/inspect/suspended.h"
#include "sampler/values/scopes.h"

#define TOTALS "prof.totals"
#define BATCH 1024

struct totals_handle {
    struct totals *totals;
    pid_t owner;
    struct queue taken;
    size_t next_sample, next_call, next_value;
};

/* Copies item `id` of one of the totals' vectors; false if there is none. */
#define FETCH(totals, vector, id, into)                                                                      \
    (pthread_mutex_lock(&(totals)->lock),                                                                    \
     unlock_with(totals,                                                                                     \
                 (size_t)(id) < (totals)->vector.count && (*(into) = (totals)->vector.items[id], true)))

static bool unlock_with(struct totals *totals, bool result)
{
    pthread_mutex_unlock(&totals->lock);
    return result;
}

const char *bind_status_name(enum walk_status status)
{
    static const char *const names[STATUS_COUNT] = {
        [STATUS_COMPLETE] = "complete",
        [STATUS_TRUNCATED] = "truncated",
        [STATUS_NO_MAPPING] = "no_mapping",
        [STATUS_NO_UNWIND_INFO] = "no_unwind_info",
        [STATUS_UNSUPPORTED_RULE] = "unsupported_rule",
        [STATUS_UNREADABLE_MEMORY] = "unreadable_memory",
        [STATUS_JIT_CODE] = "jit_code",
        [STATUS_RATE_LIMITED] = "rate_limited",
        [STATUS_STALE_MAPPING] = "stale_mapping",
        [STATUS_SHORT_COPY] = "short_copy",
        [STATUS_BAD_FRAME] = "bad_frame",
        [STATUS_NO_FRAME_POINTER] = "no_frame_pointer",
        [STATUS_UNSUPPORTED_ABI] = "unsupported_abi",
    };
    return names[status];
}

struct totals **bind_new_totals(lua_State *L)
{
    struct totals_handle *handle = bind_new(L, TOTALS, sizeof *handle, 0);
    handle->owner = getpid();
    return &handle->totals;
}

static struct totals_handle *check_handle(lua_State *L)
{
    struct totals_handle *handle = luaL_checkudata(L, 1, TOTALS);
    luaL_argcheck(L, handle->totals, 1, "the sampler is closed");
    return handle;
}

/* row(id) -> stack, labels, weight, count; nothing past the last */
static int get_row(lua_State *L)
{
    struct totals *totals = check_handle(L)->totals;
    lua_Integer id = luaL_checkinteger(L, 2);
    struct row row;
    if (!FETCH(totals, rows, id, &row))
        return 0;
    lua_pushinteger(L, row.stack);
    lua_pushinteger(L, row.labels);
    lua_pushinteger(L, (lua_Integer)row.weight);
    lua_pushinteger(L, (lua_Integer)row.count);
    return 4;
}

/* count(ids) -> the samples of those rows */
static int count_rows(lua_State *L)
{
    struct totals *totals = check_handle(L)->totals;
    luaL_checktype(L, 2, LUA_TTABLE);
    uint64_t count = 0;
    struct row row = {0};
    for (lua_Integer i = 1; lua_rawgeti(L, 2, i) != LUA_TNIL; i++, lua_pop(L, 1))
        count += FETCH(totals, rows, lua_tointeger(L, -1), &row) ? row.count : 0;
    lua_pushinteger(L, (lua_Integer)count);
    return 1;
}

/* moment(index) -> time, row, weight, cpu; nothing past the end of the timeline */
static int get_moment(lua_State *L)
{
    struct totals *totals = check_handle(L)->totals;
    lua_Integer index = luaL_checkinteger(L, 2);
    struct moment moment;
    if (!FETCH(totals, timeline, index, &moment))
        return 0;
    lua_pushinteger(L, (lua_Integer)moment.time);
    lua_pushinteger(L, moment.row);
    lua_pushinteger(L, (lua_Integer)moment.weight);
    lua_pushinteger(L, moment.cpu);
    return 4;
}

static void set_vm_labels(lua_State *L, struct totals *totals, const struct labels *labels)
{
    static const char *const states[] = {
        [STATE_INTERPRETED] = "interpreted", [STATE_COMPILED] = "compiled", [STATE_C] = "C",
        [STATE_COLLECTOR] = "collector",     [STATE_COMPILER] = "compiler", [STATE_LOCKED_OUT] = "GIL"};
    const struct runtime *runtime = runtime_registry[labels->runtime].runtime;
    uint32_t id;
    char unit[256] = "";
    pthread_mutex_lock(&totals->lock);
    if (store_unfold(&totals->store, labels->unit, &id, 1))
        snprintf(unit, sizeof unit, "%s",
                 (char *)((struct image *)totals->store.frames.items[id].origin)->names);
    pthread_mutex_unlock(&totals->lock);
    if (runtime->instance_label)
        bind_set_integer(L, runtime->instance_label, labels->instance);
    bind_set_string(L, "vm_state", states[labels->vm_state]);
    if (*unit)
        bind_set_string(L, runtime->unit_label, unit);
}

static void set_scopes(lua_State *L, struct totals *totals, uint32_t stack)
{
    uint32_t scopes[1 + MAX_SCOPED_COROUTINES];
    pthread_mutex_lock(&totals->lock);
    size_t count = store_unfold(&totals->store, stack, scopes, ARRAY_LENGTH(scopes));
    for (size_t i = 0; i < count; i++)
        scopes[i] = (uint32_t)totals->store.frames.items[scopes[i]].address;
    pthread_mutex_unlock(&totals->lock);
    lua_createtable(L, (int)count, 0);
    for (size_t i = 1; i <= count; i++) {
        lua_pushinteger(L, scopes[count - i]);
        lua_rawseti(L, -2, (lua_Integer)i);
    }
    lua_setfield(L, -2, "scopes");
}

/* As { [the number of its name] = value ... } */
static void set_label_values(lua_State *L, uint32_t chain)
{
    __u64 words[VALUE_WORDS(MAX_TEXT_BYTES)];
    const struct value *value = (const void *)words;
    lua_newtable(L);
    while (chain) {
        struct totals *totals = check_handle(L)->totals;
        pthread_mutex_lock(&totals->lock);
        const __u64 *kept = &totals->values.items[chain];
        memcpy(words, kept, sizeof *value + ((const struct value *)kept)->size);
        chain = (uint32_t)kept[-1];
        pthread_mutex_unlock(&totals->lock);
        bind_push_value(L, value);
        lua_rawseti(L, -2, value->name);
    }
    lua_setfield(L, -2, "values");
}

static int get_labels(lua_State *L)
{
    struct totals *totals = check_handle(L)->totals;
    lua_Integer id = luaL_checkinteger(L, 2);
    struct labels labels;
    if (!FETCH(totals, labels, id, &labels))
        return 0;
    lua_createtable(L, 0, 10);
    bind_set_integer(L, "pid", labels.pid);
    bind_set_integer(L, "tid", labels.tid);
    bind_set_string(L, "comm", labels.comm);
    bind_set_string(L, "status", bind_status_name(labels.status));
    bind_set_string(L, "mode", labels.in_kernel ? "kernel" : "user");
    bind_set_integer(L, "source", labels.source);
    bind_set_integer(L, "event", labels.event + 1);
    set_scopes(L, check_handle(L)->totals, labels.scopes);
    if (labels.values)
        set_label_values(L, labels.values);
    if (labels.waker)
        bind_set_integer(L, "waker", labels.waker - 1);
    if (labels.instance)
        set_vm_labels(L, totals, &labels);
    if (labels.task_state == STATE_SUSPENDED)
        bind_set_string(L, "state", "suspended");
    else if (labels.task_state)
        bind_set_string(L, "state", (const char[]){(char)labels.task_state, 0});
    if (labels.cgroup) {
        bind_set_integer(L, "uid", labels.uid);
        bind_set_integer(L, "cgroup_id", (lua_Integer)labels.cgroup);
    }
    return 1;
}

/* name(id, symbolizer, patient) -> the frames of one address; false for generated code if patient; nothing
 * past the last */
static int name_frame(lua_State *L)
{
    struct totals *totals = check_handle(L)->totals;
    lua_Integer id = luaL_checkinteger(L, 2);
    struct symbolizer *symbolizer = bind_check_symbolizer(L, 3);
    struct store_frame frame;
    if (!FETCH(totals, store.frames, id, &frame))
        return 0;
    const struct image *image = frame.origin;
    if (lua_toboolean(L, 4) && (image ? image->kind == IMAGE_GENERATED : frame.detail == FRAME_SCOPE))
        lua_pushboolean(L, false);
    else
        bind_push_stored_frames(L, symbolizer, &frame);
    return 1;
}

/* Copies the frames of the stack whose id is the first argument, leaf first. */
static size_t unfold_stack(lua_State *L, uint32_t frames[MAX_STACK_FRAMES])
{
    struct totals *totals = check_handle(L)->totals;
    lua_Integer id = luaL_checkinteger(L, 2);
    pthread_mutex_lock(&totals->lock);
    size_t count = (size_t)id > totals->store.stacks.count
                       ? 0
                       : store_unfold(&totals->store, (uint32_t)id, frames, MAX_STACK_FRAMES);
    pthread_mutex_unlock(&totals->lock);
    return count;
}

/* memo(stacks) -> what `export` needs to take the stacks there, where it makes room for them */
static int new_memo(lua_State *L)
{
    struct totals *totals = check_handle(L)->totals;
    pthread_mutex_lock(&totals->lock);
    struct stack_table sizes = totals->store.stacks;
    pthread_mutex_unlock(&totals->lock);
    bind_reserve_stacks(L, 2, sizes);
    bind_new_memo(L, sizes.count);
    return 1;
}

/* export(id, numbers, stacks, memo) -> its id among a profile's stacks, where numbers[frame id] lists its
 * frames there */
static int export_stack(lua_State *L)
{
    enum { ID = 2, NUMBERS, STACKS, KNOWN };
    struct totals *totals = check_handle(L)->totals;
    struct stack_memo *memo = bind_check_memo(L, KNOWN);
    lua_Integer id = luaL_checkinteger(L, ID);
    bind_check_stacks(L, STACKS);
    struct {
        uint32_t id, frame;
    } path[MAX_STACK_FRAMES];
    size_t count = 0;
    pthread_mutex_lock(&totals->lock);
    uint32_t known = (size_t)id > totals->store.stacks.count ? STACKS_EMPTY : (uint32_t)id;
    for (; known != STACKS_EMPTY && !memo_has(memo, known, STACKS_EMPTY) && count < MAX_STACK_FRAMES;
         count++) {
        path[count].id = known;
        path[count].frame = stacks_top(&totals->store.stacks, known).frame;
        known = stacks_top(&totals->store.stacks, known).parent;
    }
    pthread_mutex_unlock(&totals->lock);
    uint32_t stack = memo_has(memo, known, STACKS_EMPTY) ? memo->items[known].stack : STACKS_EMPTY;
    while (count-- > 0) {
        lua_geti(L, NUMBERS, path[count].frame);
        memo_keep(memo, path[count].id, STACKS_EMPTY, stack = bind_extend_stack(L, STACKS, stack));
    }
    lua_pushinteger(L, stack);
    return 1;
}

/* stack(id, named) -> its frames, root first, where named[frame id] lists those of one address */
static int get_stack(lua_State *L)
{
    uint32_t frames[MAX_STACK_FRAMES];
    size_t count = unfold_stack(L, frames);
    lua_Integer length = 0;
    lua_createtable(L, (int)count, 0);
    while (count-- > 0) {
        luaL_argcheck(L, lua_geti(L, 3, frames[count]) == LUA_TTABLE, 3, "a frame has no names");
        for (lua_Integer i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i++)
            lua_rawseti(L, -3, ++length);
        lua_pop(L, 2);
    }
    return 1;
}

/*
 * vm_frames(id) -> whether a stack has a VM's frames, and the name of each that is in brackets, leaf first.
 * It needs no symbolizer.
 */
static int get_vm_frames(lua_State *L)
{
    uint32_t ids[MAX_STACK_FRAMES];
    size_t unfolded = unfold_stack(L, ids), count = 0;
    bool has_any = false;
    lua_settop(L, 2);
    struct totals *owner = check_handle(L)->totals;
    pthread_mutex_lock(&owner->lock);
    for (size_t i = 0; i < unfolded; i++) {
        const struct store_frame *frame = &owner->store.frames.items[ids[i]];
        const struct image *image = frame->origin;
        bool is_plain = image && image->kind == IMAGE_FUNCTION && image->path[0];
        has_any |= is_plain;
        if (!is_plain && totals_may_be_of_vm(frame))
            ids[count++] = ids[i];
    }
    pthread_mutex_unlock(&owner->lock);
    for (size_t i = 0; i < count; i++) {
        struct totals *totals = check_handle(L)->totals;
        struct store_frame frame = {0};
        const struct image *image = FETCH(totals, store.frames, ids[i], &frame) ? frame.origin : NULL;
        luaL_checkstack(L, 4, NULL);
        if (image && image->kind == IMAGE_FUNCTION) {
            has_any = true;
            if (*(char *)image->names == '[' && !image->path[0])
                lua_pushstring(L, image->names);
        } else if (image && image->kind == IMAGE_ELF && frame.detail == FRAME_UNSEARCHED) {
            has_any |= bind_push_early_note(L, &frame) != NULL;
        }
    }
    lua_pushboolean(L, has_any);
    lua_replace(L, 2);
    return lua_gettop(L) - 1;
}

/* next_vm_row(id) -> the first row from there on whose stack may have a VM's frames, and that stack; or if
 * there is none, the number of rows and 0 */
static int next_vm_row(lua_State *L)
{
    struct totals *totals = check_handle(L)->totals;
    size_t id = (size_t)luaL_checkinteger(L, 2);
    pthread_mutex_lock(&totals->lock);
    while (id < totals->rows.count && !totals_is_in_vm(totals, totals->rows.items[id].stack))
        id++;
    uint32_t stack = id < totals->rows.count ? totals->rows.items[id].stack : STACKS_EMPTY;
    pthread_mutex_unlock(&totals->lock);
    lua_pushinteger(L, (lua_Integer)id);
    lua_pushinteger(L, stack);
    return 2;
}

static void set_call(lua_State *L, struct call call)
{
    lua_createtable(L, PROBE_ARGUMENTS, 0);
    for (int i = 0; i < PROBE_ARGUMENTS; i++) {
        lua_pushinteger(L, (lua_Integer)call.arguments[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "args");
    if (call.has_result)
        bind_set_integer(L, "result", (lua_Integer)call.result);
}

/* Trades the emptied queue for the totals'. */
static void refill(struct totals_handle *handle)
{
    struct queue emptied = handle->taken;
    emptied.samples.count = emptied.calls.count = emptied.values.count = 0;
    pthread_mutex_lock(&handle->totals->lock);
    handle->taken = handle->totals->queue;
    handle->totals->queue = emptied;
    handle->totals->is_read = true;
    pthread_mutex_unlock(&handle->totals->lock);
    handle->next_sample = handle->next_call = handle->next_value = 0;
}

/*
 * take(metatables, names) -> a batch of samples, empty only if none is waiting. All that samples of one row
 * share is behind metatables[row], which keeps each to one small table.
 */
static int take(lua_State *L)
{
    enum { METATABLES = 2, NAMES, TIME, WEIGHT, CPU, SEQUENCE, LIST };
    struct totals_handle *handle = check_handle(L);
    lua_settop(L, NAMES);
    if (handle->next_sample == handle->taken.samples.count)
        refill(handle);
    size_t count = handle->taken.samples.count - handle->next_sample;
    lua_pushliteral(L, "time");
    lua_pushliteral(L, "weight");
    lua_pushliteral(L, "cpu");
    lua_pushliteral(L, "sequence");
    lua_createtable(L, count < BATCH ? (int)count : BATCH, 0);
    /* The handle is looked at afresh each time: a finalizer may close it. */
    for (lua_Integer i = 1; i <= BATCH && handle->next_sample < handle->taken.samples.count; i++) {
        struct queued queued = handle->taken.samples.items[handle->next_sample++];
        struct call call =
            queued.has_call ? handle->taken.calls.items[handle->next_call++] : (struct call){0};
        const lua_Integer values[] = {(lua_Integer)queued.moment.time, (lua_Integer)queued.moment.weight,
                                      queued.moment.cpu, queued.sequence};
        /* A finalizer may take samples too, and so refill the queue. */
        __u64 words[queued.value_words + 1];
        if (queued.value_words)
            memcpy(words, handle->taken.values.items + handle->next_value, 8UL * queued.value_words);
        handle->next_value += queued.value_words;
        lua_createtable(L, 0, 4);
        for (int key = TIME; key <= SEQUENCE; key++) {
            lua_pushvalue(L, key);
            lua_pushinteger(L, values[key - TIME]);
            lua_rawset(L, -3);
        }
        if (queued.gap)
            bind_set_integer(L, "gap", queued.gap);
        if (queued.has_call)
            set_call(L, call);
        bind_set_values(L, NAMES, (struct values){words, queued.value_words});
        luaL_argcheck(L, lua_geti(L, METATABLES, queued.moment.row) == LUA_TTABLE, METATABLES,
                      "no metatable");
        lua_setmetatable(L, -2);
        lua_rawseti(L, LIST, i);
    }
    return 1;
}

static void add_to_field(lua_State *L, int table, lua_Integer key, uint64_t amount)
{
    lua_rawgeti(L, table, key);
    lua_pushinteger(L, (lua_Integer)((uint64_t)lua_tointeger(L, -1) + amount));
    lua_rawseti(L, table, key);
    lua_pop(L, 1);
}

/* skip() -> for each row, how many samples were waiting, and their weight. They wait no longer. */
static int skip(lua_State *L)
{
    enum { COUNTS = 2, WEIGHTS };
    struct totals_handle *handle = check_handle(L);
    lua_settop(L, 1);
    lua_newtable(L);
    lua_newtable(L);
    for (int queue = 0; queue < 2 && handle->totals; queue++) {
        if (queue)
            refill(handle);
        while (handle->next_sample < handle->taken.samples.count) {
            struct moment moment = handle->taken.samples.items[handle->next_sample++].moment;
            add_to_field(L, COUNTS, moment.row, 1);
            add_to_field(L, WEIGHTS, moment.row, moment.weight);
        }
    }
    return 2;
}

static int close_totals(lua_State *L)
{
    struct totals_handle *handle = luaL_checkudata(L, 1, TOTALS);
    /* In a forked child the drain thread may have been halfway through a change. */
    if (handle->owner == getpid())
        totals_unref(handle->totals);
    free(handle->taken.samples.items);
    free(handle->taken.calls.items);
    free(handle->taken.values.items);
    *handle = (struct totals_handle){0};
    return 0;
}

void bind_open_totals(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"row", get_row},       {"moment", get_moment},
        {"labels", get_labels}, {"name", name_frame},
        {"stack", get_stack},   {"take", take},
        {"skip", skip},         {"export", export_stack},
        {"count", count_rows},  {"vm_frames", get_vm_frames},
        {"memo", new_memo},     {"next_vm_row", next_vm_row},
        {NULL, NULL},
    };
    bind_lending_class(L, TOTALS, methods, close_totals);
}
