#include "bind/store/frames.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/frames.h"

static void push_unknown(lua_State *L, const struct store_frame *frame)
{
    const struct image *image = frame->origin;
    char name[512] = "[unknown]";
    lua_createtable(L, 1, 0);
    lua_createtable(L, 0, 5);
    if (image) {
        const char *module = basename(image->path);
        /* The kernel's own mappings are tiny, and go by their names. */
        if (module[0] == '[')
            snprintf(name, sizeof name, "%s", module);
        else
            snprintf(name, sizeof name, "%s+0x%" PRIx64, module, frame->address);
        bind_set_string(L, "module", module);
    }
    bind_set_string(L, "name", name);
    bind_set_string(L, "kind", "native");
    bind_set_string(L, "unknown", image ? "file not readable" : "no mapping");
    lua_rawseti(L, -2, 1);
}

static void push_function(lua_State *L, const struct store_frame *frame)
{
    const struct image *function = frame->origin;
    struct function_detail detail = function_detail_of(*frame);
    lua_createtable(L, 1, 0);
    lua_createtable(L, 0, 5);
    bind_set_string(L, "name", function->names);
    bind_set_string(L, "kind", function->frame_kind);
    if (function->path[0]) {
        bind_set_string(L, "file", function->path);
        bind_set_integer(L, "start_line", detail.start_line);
    }
    if (detail.fingerprint) {
        bind_set_integer(L, "fingerprint", detail.fingerprint);
        bind_set_integer(L, "name_rank", detail.name_rank);
    }
    if (frame->address)
        bind_set_integer(L, "line", (lua_Integer)frame->address);
    lua_rawseti(L, -2, 1);
}

const struct vm_file *bind_push_early_note(lua_State *L, const struct store_frame *frame)
{
    const char *reason;
    const struct vm_file *file = frames_early_note(frame, &reason);
    if (file)
        lua_pushfstring(L, "[%s: %s]", file->runtime->frame_kind, reason);
    return file;
}

static void append_early_note(lua_State *L, const struct store_frame *frame)
{
    const struct vm_file *file = bind_push_early_note(L, frame);
    if (!file)
        return;
    lua_createtable(L, 0, 2);
    lua_insert(L, -2);
    lua_setfield(L, -2, "name");
    bind_set_string(L, "kind", file->runtime->frame_kind);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static void mark_vm_work(lua_State *L)
{
    for (lua_Integer i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i++) {
        bind_set_boolean(L, "in_vm", true);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
}

void bind_push_stored_frames(lua_State *L, struct symbolizer *symbolizer, const struct store_frame *frame)
{
    const struct image *image = frame->origin;
    if (!image && frame->detail == FRAME_KERNEL)
        bind_push_kernel_frames(L, symbolizer, frame->address);
    else if (image && image->kind == IMAGE_ELF)
        bind_push_native_frames(L, symbolizer, image->rules.object, frame->address);
    else if (image && image->kind == IMAGE_GENERATED)
        bind_push_jit_frames(L, symbolizer, image->names, frame->address, frame->detail);
    else if (image && image->kind == IMAGE_FUNCTION)
        push_function(L, frame);
    else
        push_unknown(L, frame);
    if (image && image->kind == IMAGE_ELF && frame->detail == FRAME_UNSEARCHED)
        append_early_note(L, frame);
    if (image && image->kind == IMAGE_ELF && frame->detail == FRAME_VM_WORK)
        mark_vm_work(L);
}
