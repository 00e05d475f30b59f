#include "bind/frames.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "symbolize/demangle.h"

#define MAPPINGS "prof.mappings"

/* Where a frame comes from, which all the frames of one address share. */
struct origin {
    const char *kind;
    uint64_t address;
    const struct object *object;
    bool is_mangled;
};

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

static void set_name(lua_State *L, const struct origin *origin, const struct answer *answer, const char *name)
{
    struct readable_name readable;
    if (!name) {
        snprintf(readable.full, sizeof readable.full, "%s+0x%" PRIx64, answer->module, answer->start);
        bind_set_string(L, "name", readable.full);
        bind_set_string(L, "unknown", answer->unknown ? answer->unknown : "no name");
    } else if (origin->is_mangled) {
        demangle(name, &readable);
        bind_set_string(L, "name", readable.full);
        if (readable.brief[0])
            bind_set_string(L, "short_name", readable.brief);
    } else {
        bind_set_string(L, "name", name);
    }
}

static void push_frame(lua_State *L, const struct origin *origin, const struct answer *answer, size_t depth)
{
    const struct source_frame *frame = &answer->frames.items[depth];
    lua_createtable(L, 0, frame->file ? 16 : 8);
    set_name(L, origin, answer, frame->name);
    bind_set_string(L, "kind", origin->kind);
    bind_set_string(L, "module", answer->module);
    bind_set_integer(L, "address", (lua_Integer)origin->address);
    if (origin->object && origin->object->build_id[0])
        bind_set_string(L, "build_id", origin->object->build_id);
    if (frame->file)
        bind_set_string(L, "file", frame->file);
    if (frame->line)
        bind_set_integer(L, "line", frame->line);
    if (frame->start_line)
        bind_set_integer(L, "start_line", frame->start_line);
    if (depth)
        bind_set_boolean(L, "inlined", true);
}

static void push_frames(lua_State *L, const struct origin *origin, const struct answer *answer)
{
    luaL_checkstack(L, 8, NULL);
    lua_createtable(L, (int)answer->frames.count, 0);
    push_mapping(L, origin->object, origin->address);
    for (size_t depth = 0; depth < answer->frames.count; depth++) {
        push_frame(L, origin, answer, depth);
        lua_pushvalue(L, -2);
        lua_setfield(L, -2, "mapping");
        lua_rawseti(L, -3, (lua_Integer)depth + 1);
    }
    lua_pop(L, 1);
}

void bind_push_native_frames(lua_State *L, struct symbolizer *symbolizer, struct object *object,
                             uint64_t address)
{
    struct answer answer;
    symbolizer_name_native(symbolizer, object, address, &answer);
    push_frames(L, &(struct origin){"native", address, object, true}, &answer);
}

void bind_push_kernel_frames(lua_State *L, struct symbolizer *symbolizer, uint64_t address)
{
    struct answer answer;
    kernel_names_find(&symbolizer->kernel, address, &answer);
    push_frames(L, &(struct origin){"kernel", address, NULL, true}, &answer);
}

void bind_push_jit_frames(lua_State *L, struct symbolizer *symbolizer, struct jit_source *source,
                          uint64_t address, uint32_t version)
{
    struct answer answer;
    symbolizer_name_jit(symbolizer, source, address, version, &answer);
    push_frames(L, &(struct origin){"jit", address, NULL, false}, &answer);
}
