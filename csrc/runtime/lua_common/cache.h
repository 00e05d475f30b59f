/* What has been read of one Lua VM. */
#pragma once

#include "runtime/lua_common/call_site.h"
#include "runtime/lua_common/detect.h"
#include "runtime/lua_common/modules.h"
#include "runtime/lua_common/source.h"

/* The state of a struct vm. */
struct vm_cache {
    struct table prototypes; /* by address and shape */
    size_t prototype_bytes;
    struct source source;
    struct table first_names;           /* a hash of each, by chunk and fingerprint */
    VECTOR(struct call_name) names;     /* which point into the prototypes */
    struct table name_numbers;          /* from 1 */
    struct table c_functions;           /* their sizes, by address */
    struct table traces;                /* LuaJIT's, by global state */
    VECTOR(struct modules *) instances; /* one for each global state */
};

/* NULL if it cannot be read. `is_new` is set if it had to be. */
const struct prototype *cache_prototype(struct vm_cache *cache, struct vm_memory *memory,
                                        const struct vm_entry *entry, bool *is_new);
/* Gives a function a fingerprint of its own, if another like it was defined under another name. */
void cache_tell_apart(struct vm_cache *cache, const struct prototype *prototype, const char *name);
/* NULL if there is none under that key. */
const struct call_name *cache_find_name(const struct vm_cache *cache, uint64_t key);
struct call_name cache_keep_name(struct vm_cache *cache, uint64_t key, struct call_name name);
struct call_name cache_call_name(struct vm_cache *cache, const struct prototype *caller, uint32_t pc);
struct code_range cache_c_function(const struct vm *vm, uint64_t address, bool *is_new);
/* NULL if there are too many. */
struct modules *cache_instance(const struct vm *vm, uint64_t global);
/* Forgets prototypes if there are too many. What was borrowed before is then gone. */
void cache_trim(struct vm_cache *cache);
void cache_free(struct vm_cache *cache);
