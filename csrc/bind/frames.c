#include "bind/frames.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"

#define MAPPINGS "prof.mappings"

static void push_mappings(lua_State *L)
{
    if (luaL_getsubtable(L, LUA_REGISTRYINDEX, MAPPINGS))
        return;
    lua_createtable(L, 0, 1);
    bind_set_string(L, "__mode", "v");
    lua_setmetatable(L, -2);
}

/* Pushes the one table of the address's segment, or nil. It lasts as long as a frame has it. */
static void push_mapping(lua_State *L, const struct object *object, uint64_t address)
{
    const struct segment *segment = object ? object_segment_at(object, address) : NULL;
    if (!segment) {
        lua_pushnil(L);
        return;
    }
    uint64_t key = hash_bytes(segment->address, &object->identity, sizeof object->identity);
    key = hash_bytes(key, object->path, strlen(object->path));
    push_mappings(L);
    if (lua_rawgeti(L, -1, (lua_Integer)key) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_createtable(L, 0, 5);
        bind_set_string(L, "path", object->path);
        bind_set_string(L, "build_id", object->build_id[0] ? object->build_id : NULL);
        bind_set_integer(L, "start", (lua_Integer)segment->address);
        bind_set_integer(L, "limit", (lua_Integer)(segment->address + segment->size));
        bind_set_integer(L, "offset", (lua_Integer)segment->offset);
        lua_pushvalue(L, -1);
        lua_rawseti(L, -3, (lua_Integer)key);
    }
    lua_remove(L, -2);
}

void bind_frame_name(const struct named_address *named, size_t depth, struct readable_name *name)
{
    const struct answer *answer = &named->answer;
    const char *symbol = answer->frames.items[depth].name;
    name->brief[0] = '\0';
    if (!symbol)
        snprintf(name->full, sizeof name->full, "%s%s0x%" PRIx64, answer->module ? answer->module : "",
                 answer->module ? "+" : "", answer->start);
    else if (strcmp(named->kind, "jit") == 0)
        snprintf(name->full, sizeof name->full, "%s", symbol);
    else
        demangle(symbol, name);
}

static void push_frame(lua_State *L, const struct named_address *named, size_t depth)
{
    const struct source_frame *frame = &named->answer.frames.items[depth];
    struct readable_name name;
    bind_frame_name(named, depth, &name);
    lua_createtable(L, 0, frame->file ? 16 : 8);
    bind_set_string(L, "name", name.full);
    bind_set_string(L, "kind", named->kind);
    bind_set_string(L, "module", named->answer.module);
    bind_set_integer(L, "address", (lua_Integer)named->address);
    if (name.brief[0])
        bind_set_string(L, "short_name", name.brief);
    if (!frame->name)
        bind_set_string(L, "unknown", named->answer.unknown ? named->answer.unknown : "no name");
    if (named->object && named->object->build_id[0])
        bind_set_string(L, "build_id", named->object->build_id);
    if (frame->file)
        bind_set_string(L, "file", frame->file);
    if (frame->line)
        bind_set_integer(L, "line", frame->line);
    if (frame->start_line)
        bind_set_integer(L, "start_line", frame->start_line);
    if (depth)
        bind_set_boolean(L, "inlined", true);
}

void bind_push_frames(lua_State *L, const struct named_address *named)
{
    luaL_checkstack(L, 8, NULL);
    lua_createtable(L, (int)named->answer.frames.count, 0);
    push_mapping(L, named->object, named->address);
    for (size_t depth = 0; depth < named->answer.frames.count; depth++) {
        push_frame(L, named, depth);
        lua_pushvalue(L, -2);
        lua_setfield(L, -2, "mapping");
        lua_rawseti(L, -3, (lua_Integer)depth + 1);
    }
    lua_pop(L, 1);
}

void bind_push_native_frames(lua_State *L, struct symbolizer *symbolizer, struct object *object,
                             uint64_t address)
{
    struct named_address named;
    symbolizer_name_native(symbolizer, object, address, bind_begin(&named, "native", address, object));
    bind_push_frames(L, &named);
}

void bind_push_kernel_frames(lua_State *L, struct symbolizer *symbolizer, uint64_t address)
{
    struct named_address named;
    kernel_names_find(&symbolizer->kernel, address, bind_begin(&named, "kernel", address, NULL));
    bind_push_frames(L, &named);
}

void bind_push_jit_frames(lua_State *L, struct symbolizer *symbolizer, struct jit_source *source,
                          uint64_t address, uint64_t place)
{
    struct named_address named;
    symbolizer_name_jit(symbolizer, source, address, place, bind_begin(&named, "jit", address, NULL));
    bind_push_frames(L, &named);
}
