#include "runtime/lua_common/cache.h"

#include <stdlib.h>

#include "base/hash.h"
#include "runtime/vms.h"

#define MAX_PROTOTYPE_BYTES (32 << 20)
#define MAX_INSTANCES 4096

const struct prototype *cache_prototype(struct vm_cache *cache, struct vm_memory *memory,
                                        const struct vm_entry *entry, bool *is_new)
{
    /* Each is kept under its whole identity. An entry that lacks the hash of the names gets the first kept.
     */
    uint64_t loose = hash_mix(entry->body, entry->identity.shape), key = loose;
    struct prototype *prototype = table_pointer(table_get(&cache->prototypes, key));
    if (prototype && entry->identity.names && entry->identity.names != prototype->identity.names) {
        prototype->has_twin = true;
        prototype =
            table_pointer(table_get(&cache->prototypes, key = hash_mix(loose, entry->identity.names)));
    } else if (prototype && !entry->identity.names && prototype->has_twin) {
        return NULL;
    }
    if (prototype || !(prototype = prototype_read(memory, entry)))
        return prototype;
    if (!table_put(&cache->prototypes, key, (uintptr_t)prototype)) {
        prototype_free(prototype);
        return NULL;
    }
    cache->prototype_bytes += prototype->bytes;
    if ((prototype->name = source_name(&cache->source, prototype, memory)))
        prototype_set_fingerprint(
            prototype, hash_bytes(prototype->fingerprint, prototype->name, strlen(prototype->name)));
    prototype->is_told_apart = prototype->name;
    *is_new = true;
    return prototype;
}

void cache_tell_apart(struct vm_cache *cache, const struct prototype *prototype, const char *name)
{
    struct prototype *own = (struct prototype *)prototype; /* which the cache only lends out as constant */
    if (own->is_told_apart)
        return;
    own->is_told_apart = true;
    uint64_t key = hash_bytes(own->fingerprint, own->chunk, strlen(own->chunk)),
             hash = hash_bytes(0, name, strlen(name)) | 1;
    uint64_t first = table_get(&cache->first_names, key);
    if (!first)
        table_put(&cache->first_names, key, hash);
    else if (first != hash)
        prototype_set_fingerprint(own, hash_mix(own->fingerprint, hash));
}

const struct call_name *cache_find_name(const struct vm_cache *cache, uint64_t key)
{
    uint64_t number = table_get(&cache->name_numbers, key);
    return number ? cache->names.items + (number - 1) : NULL;
}

struct call_name cache_keep_name(struct vm_cache *cache, uint64_t key, struct call_name name)
{
    if (vector_push(&cache->names, name))
        table_put(&cache->name_numbers, key, cache->names.count);
    cache->prototype_bytes += 2 * sizeof name;
    return name;
}

struct call_name cache_call_name(struct vm_cache *cache, const struct prototype *caller, uint32_t pc)
{
    uint64_t site = hash_mix((uintptr_t)caller, pc);
    uint64_t number = table_get(&cache->name_numbers, site);
    return number ? cache->names.items[number - 1] : cache_keep_name(cache, site, call_site_name(caller, pc));
}

struct code_range cache_c_function(const struct vm *vm, uint64_t address, bool *is_new)
{
    struct vm_cache *cache = vm->state;
    uint64_t size = table_get(&cache->c_functions, address);
    if (!size) {
        const struct mapping *mapping = process_mapping_at(vm->process, address);
        struct code_range range = {0, 0};
        if (mapping && mapping->image && mapping->image->kind == IMAGE_ELF)
            range = function_at(mapping->image->rules.object, address - mapping->bias);
        size = range.size && range.start == address - mapping->bias ? range.size : 1;
        *is_new |= mapping && table_put(&cache->c_functions, address, size);
    }
    return (struct code_range){address, size};
}

/*
 * Another copy's states can lie in this one's registers. A global state points to the code that made it: to
 * its allocator, and to what it calls on a panic.
 */
static bool is_of_other_copy(const struct vm *vm, uint64_t global)
{
    const struct process_vms *all = vms_of(vm->process);
    uint64_t words[VM_GLOBAL_WORDS];
    bool is_other = false;
    if (all->count < 2 || reader_read(&vm->process->reader, global, words, sizeof words) != sizeof words)
        return false;
    for (size_t i = 0; i < VM_GLOBAL_WORDS; i++) {
        const struct mapping *mapping = process_mapping_at(vm->process, words[i]);
        for (const struct vm *copy = all->vms; mapping && copy < all->vms + all->count; copy++) {
            if (copy->image != mapping->image || copy->bias != mapping->bias ||
                copy->file->runtime != vm->file->runtime)
                continue;
            if (copy == vm)
                return false;
            is_other = true;
        }
    }
    return is_other;
}

/* Its true owner may be attached only later. */
static struct modules *check_owner(const struct vm *vm, struct modules *modules)
{
    struct process_vms *all = vms_of(vm->process);
    if (modules->vms_at_check == all->count)
        return modules;
    modules->vms_at_check = all->count;
    if (is_of_other_copy(vm, modules->global))
        modules->instance = 0;
    else if (!modules->instance)
        modules->instance = ++all->last_instance;
    return modules;
}

struct modules *cache_instance(const struct vm *vm, uint64_t global)
{
    struct vm_cache *cache = vm->state;
    for (size_t i = 0; i < cache->instances.count; i++) {
        if (cache->instances.items[i]->global == global)
            return check_owner(vm, cache->instances.items[i]);
    }
    struct modules *modules = cache->instances.count < MAX_INSTANCES ? calloc(1, sizeof *modules) : NULL;
    if (!modules || !vector_push(&cache->instances, modules)) {
        free(modules);
        return NULL;
    }
    modules->global = global;
    modules->is_outdated = true;
    return check_owner(vm, modules);
}

static void forget_prototypes(struct vm_cache *cache)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&cache->prototypes, &cursor));)
        prototype_free(table_pointer(slot->value));
    table_clear(&cache->prototypes);
    table_clear(&cache->name_numbers);
    table_clear(&cache->first_names);
    cache->names.count = 0;
    cache->prototype_bytes = 0;
}

void cache_trim(struct vm_cache *cache)
{
    if (cache->prototype_bytes > MAX_PROTOTYPE_BYTES)
        forget_prototypes(cache);
}

void cache_free(struct vm_cache *cache)
{
    forget_prototypes(cache);
    free(cache->source.text);
    free(cache->names.items);
    table_clear(&cache->c_functions);
    for (size_t i = 0; i < cache->instances.count; i++)
        modules_free(cache->instances.items[i]);
    free(cache->instances.items);
    free(cache);
}
