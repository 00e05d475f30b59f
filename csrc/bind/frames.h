/*
 * Addresses as frames. Each bind_push_... pushes a list of frame tables, outermost first and never empty.
 * An address is looked up as it is, so move a return address back into its call first.
 */
#pragma once

#include "bind/bind.h"
#include "symbolize/demangle.h"
#include "symbolize/symbolizer.h"

/* An address, and all that is known of it. */
struct named_address {
    const char *kind;
    uint64_t address;
    const struct object *object; /* of a native address */
    struct answer answer;
};

/* Returns the answer, to be filled in. It is large, so it is not cleared first. */
static inline struct answer *bind_begin(struct named_address *named, const char *kind, uint64_t address,
                                        const struct object *object)
{
    named->kind = kind;
    named->address = address;
    named->object = object;
    return &named->answer;
}

/* The name to show for one of its frames, made up if it has none. */
void bind_frame_name(const struct named_address *named, size_t depth, struct readable_name *name);
void bind_push_frames(lua_State *L, const struct named_address *named);

void bind_push_native_frames(lua_State *L, struct symbolizer *symbolizer, struct object *object,
                             uint64_t address);
void bind_push_kernel_frames(lua_State *L, struct symbolizer *symbolizer, uint64_t address);
void bind_push_jit_frames(lua_State *L, struct symbolizer *symbolizer, struct jit_source *source,
                          uint64_t address, uint64_t place);
