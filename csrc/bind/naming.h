/* What the symbolizer's bindings share. */
#pragma once

#include "bind/frames.h"
#include "symbolize/demangle.h"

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

/*
 * Names an address in the target at `index`: a file or a JIT source, true for the kernel, or else a string
 * that says why it has no name.
 */
void bind_name_address(lua_State *L, struct symbolizer *symbolizer, int index, uint64_t address,
                       struct named_address *named);
/* The name to show for one of its frames, made up if it has none. */
void bind_frame_name(const struct named_address *named, size_t depth, struct readable_name *name);
void bind_push_frames(lua_State *L, const struct named_address *named);

/* namer:listing(target, addresses, as_json, quote), core.addresses(text) and core.read_input() */
int bind_listing(lua_State *L);
int bind_parse_addresses(lua_State *L);
int bind_read_input(lua_State *L);

/* Pushes a closed handle. */
struct object **bind_new_elf(lua_State *L);
struct object *bind_check_elf(lua_State *L, int index);
/*
 * namer:exits(elf, address) -> the fields of a struct exits, with the names of its slots ("" if not known) as
 * `imports`; or for a stub, the name of the function that it leads to
 */
int bind_exits(lua_State *L);
/* elf:callers(function, limit) -> return addresses */
int bind_callers(lua_State *L);
