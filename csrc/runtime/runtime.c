#include "runtime/runtime.h"

#include <stdlib.h>

#include "base/hash.h"
#include "runtime/layouts.h"

#define MAX_PROTOTYPE_BYTES (32 << 20) /* for each process */
#define MAX_INSTANCES 4096
#define FIRST_SWEEP 4096

const struct vm_code *vm_code_of(const struct image *image)
{
    return image && image->kind == IMAGE_ELF ? image->names : NULL;
}

static void forget_prototypes(struct vm_process *vm)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&vm->prototypes, &cursor));)
        prototype_free(table_pointer(slot->value));
    table_clear(&vm->prototypes);
    table_clear(&vm->call_names);
    vm->prototype_bytes = 0;
}

void vm_process_free(void *state)
{
    struct vm_process *vm = state;
    if (!vm)
        return;
    forget_prototypes(vm);
    table_clear(&vm->c_functions);
    for (size_t i = 0; i < vm->instances.count; i++)
        modules_free(vm->instances.items[i]);
    free(vm->instances.items);
    image_unref(vm->image);
    free(vm);
}

static bool adopt(struct process *process, const struct mapping *mapping)
{
    const struct vm_code *code = vm_code_of(mapping->image);
    struct vm_process *vm = process->runtime;
    if ((vm && vm->image == mapping->image && vm->bias == mapping->bias) || !(vm = calloc(1, sizeof *vm)))
        return false;
    vm->image = image_ref(mapping->image);
    vm->bias = mapping->bias;
    vm->info = (struct vm_info){code->interpreter.start + vm->bias, code->interpreter.size,
                                *vm_layout_of(code->version)};
    vm_process_free(process->runtime);
    process->runtime = vm;
    process->release_runtime = vm_process_free;
    return true;
}

bool runtime_notice(struct process *process, const __u64 *frames, size_t count)
{
    const struct mapping *mapping = NULL;
    bool is_new = false;
    for (size_t i = 0; i < count; i++) {
        if (!mapping || frames[i] < mapping->start || frames[i] >= mapping->end)
            mapping = process_mapping_at(process, frames[i]);
        struct image *image = mapping ? mapping->image : NULL;
        if (!image || image->kind != IMAGE_ELF)
            continue;
        if (!image->is_searched && (image->names = vm_code_find(image->rules.object)))
            image->release_names = vm_code_free;
        image->is_searched = true;
        const struct vm_code *code = vm_code_of(image);
        if (!code || !code->version)
            continue;
        /* Of two copies of Lua in one process, the one that is seen running is followed. */
        if (range_has(code->interpreter, frames[i] - mapping->bias))
            return adopt(process, mapping) || is_new;
        if (!process->runtime)
            is_new = adopt(process, mapping);
    }
    return is_new;
}

struct vm_info runtime_info(const struct process *process)
{
    const struct vm_process *vm = process->runtime;
    return vm ? vm->info : (struct vm_info){0};
}

const struct prototype *runtime_prototype(struct runtime *runtime, struct vm_process *vm,
                                          const struct vm_entry *entry, bool *is_new)
{
    /* Each is kept under its whole identity. An entry that lacks the hash of the names gets the first kept.
     */
    uint64_t loose = hash_mix(entry->body, entry->identity.shape), key = loose;
    struct prototype *prototype = table_pointer(table_get(&vm->prototypes, key));
    if (prototype && entry->identity.names && entry->identity.names != prototype->identity.names) {
        prototype->has_twin = true;
        prototype = table_pointer(table_get(&vm->prototypes, key = hash_mix(loose, entry->identity.names)));
    } else if (prototype && !entry->identity.names && prototype->has_twin) {
        return NULL;
    }
    if (prototype || !(prototype = prototype_read(&runtime->memory, entry)))
        return prototype;
    if (!table_put(&vm->prototypes, key, (uintptr_t)prototype)) {
        prototype_free(prototype);
        return NULL;
    }
    vm->prototype_bytes += prototype->bytes;
    *is_new = true;
    return prototype;
}

struct code_range runtime_c_function(struct process *process, uint64_t address, bool *is_new)
{
    struct vm_process *vm = process->runtime;
    uint64_t size = table_get(&vm->c_functions, address);
    if (!size) {
        const struct mapping *mapping = process_mapping_at(process, address);
        struct code_range range = {0, 0};
        if (mapping && mapping->image && mapping->image->kind == IMAGE_ELF)
            range = function_at(mapping->image->rules.object, address - mapping->bias);
        size = range.size && range.start == address - mapping->bias ? range.size : 1;
        *is_new |= mapping && table_put(&vm->c_functions, address, size);
    }
    return (struct code_range){address, size};
}

void runtime_trim(struct runtime *runtime, struct vm_process *vm)
{
    if (vm && vm->prototype_bytes > MAX_PROTOTYPE_BYTES)
        forget_prototypes(vm);
    if (runtime->functions.count < runtime->sweep_at + FIRST_SWEEP)
        return;
    struct table kept = {0};
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&runtime->functions, &cursor));) {
        struct image *image = table_pointer(slot->value);
        if (image->references == 1 || !table_put(&kept, slot->key, slot->value))
            image_unref(image);
    }
    table_clear(&runtime->functions);
    runtime->functions = kept;
    runtime->sweep_at = 2 * kept.count;
}

uint32_t runtime_instance(struct vm_process *vm, uint64_t global)
{
    for (size_t i = 0; i < vm->instances.count; i++) {
        if (vm->instances.items[i]->global == global)
            return (uint32_t)i + 1;
    }
    struct modules *modules = vm->instances.count < MAX_INSTANCES ? calloc(1, sizeof *modules) : NULL;
    if (!modules || !vector_push(&vm->instances, modules)) {
        free(modules);
        return 0;
    }
    modules->global = global;
    modules->is_outdated = true;
    return (uint32_t)vm->instances.count;
}

struct image *runtime_function(struct runtime *runtime, const char *name, const char *file)
{
    uint64_t key = hash_bytes(hash_bytes(0, name, strlen(name)), file, strlen(file));
    struct image *image = table_pointer(table_get(&runtime->functions, key));
    if (image || !(image = image_new(IMAGE_LUA, file)))
        return image;
    image->release_names = free;
    if ((image->names = strdup(name)) && table_put(&runtime->functions, key, (uintptr_t)image))
        return image;
    image_unref(image);
    return NULL;
}

void runtime_free(struct runtime *runtime)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&runtime->functions, &cursor));)
        image_unref(table_pointer(slot->value));
    table_clear(&runtime->functions);
}
