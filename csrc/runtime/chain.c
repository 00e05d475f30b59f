#include "runtime/chain.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "runtime/call_site.h"

struct section_span {
    const struct vm_entry *start;
    size_t count; /* of the entries after it */
};

struct store_frame chain_note(struct runtime *runtime, const char *reason)
{
    char name[96];
    snprintf(name, sizeof name, "[lua: %s]", reason);
    return (struct store_frame){runtime_function(runtime, name, ""), 0, 0};
}

static int compare_places(const void *one, const void *other)
{
    uint64_t a = ((const struct section_span *)one)->start->body,
             b = ((const struct section_span *)other)->start->body;
    return a < b ? -1 : a > b;
}

/* The walk meets coroutines in any order. The C stack has the true one. */
static size_t sort_sections(struct chain *chain, const struct vm_entry *entries, size_t count,
                            struct section_span *sections)
{
    size_t found = 0;
    for (size_t i = 1; i < count; i++) {
        chain->is_cut |= entries[i].kind == VM_FULL || entries[i].kind == VM_MOVED;
        if (entries[i].kind == VM_SECTION)
            sections[found++] = (struct section_span){&entries[i], 0};
        else if (found)
            sections[found - 1].count++;
    }
    qsort(sections, found, sizeof *sections, compare_places);
    return found;
}

static const char *name_by_caller(struct vm_process *vm, const struct link *callee, const struct link *caller)
{
    static const char no_name[] = "";
    if ((callee->entry->kind == VM_LUA && callee->entry->flags & VM_TAIL) || caller->entry->flags & VM_HOOKED)
        return NULL;
    if (caller->entry->kind != VM_SECTION && caller->entry->flags & VM_FINALIZING)
        return "__gc";
    if (!caller->prototype)
        return NULL;
    uint64_t site = hash_mix((uintptr_t)caller->prototype, caller->entry->pc);
    const char *name = table_pointer(table_get(&vm->call_names, site));
    if (!name) {
        name = call_site_name(caller->prototype, caller->entry->pc);
        table_put(&vm->call_names, site, (uintptr_t)(name ? name : no_name));
    }
    return name && *name ? name : NULL;
}

static const char *why_unread(int error)
{
    if (error == EPERM || error == EACCES || error == ENOSYS)
        return "no permission to read names";
    return error == ESRCH ? "process ended before its names were read"
                          : "function collected before it was read";
}

static void name_link(struct chain *chain, struct runtime *runtime, struct vm_process *vm,
                      struct modules *modules, struct link *link)
{
    const struct vm_entry *entry = link->entry;
    const struct prototype *prototype = link->prototype;
    if (entry->kind != VM_LUA && entry->kind != VM_C) {
        link->frame = chain_note(runtime, entry->kind == VM_FULL    ? "too deep"
                                          : entry->kind == VM_MOVED ? "callers had moved on"
                                                                    : "frames in flux");
        return;
    }
    if (entry->kind == VM_LUA && !prototype) {
        link->frame = chain_note(runtime, why_unread(runtime->memory.error));
        chain->can_change = true;
        return;
    }
    /* The tracebacks of Lua 5.1 and LuaJIT know nothing of modules, so there a caller's word comes first. */
    bool is_modern = vm->info.layout.version == VM_LUA53 || vm->info.layout.version == VM_LUA54;
    const char *name = name_by_caller(vm, link, link + 1), *in_module = NULL;
    if (modules && (!name || !prototype || is_modern))
        in_module = modules_name(modules, &runtime->memory, entry);
    name = in_module ? in_module : name;
    if (prototype) {
        name = name ? name : prototype->is_main ? "main chunk" : "function";
        link->frame = (struct store_frame){runtime_function(runtime, name, prototype->chunk),
                                           prototype_line(prototype, entry->pc), prototype->first_line};
    } else if (name) {
        link->frame.origin = runtime_function(runtime, name, "");
    }
}

static bool is_fresh(enum vm_version version, const struct link *link, const struct link *caller)
{
    if (version == VM_LUAJIT) /* whose sections are its native frames */
        return false;
    if (caller->entry->kind != VM_LUA)
        return true;
    if (version == VM_LUA54)
        return link->entry->flags & VM_FRESH;
    return caller->entry->flags & (VM_HOOKED | VM_FINALIZING) ||
           (caller->prototype && !call_site_is_plain(caller->prototype, caller->entry->pc));
}

static void add_section(struct chain *chain, struct runtime *runtime, struct process *process,
                        struct section_span section)
{
    struct vm_process *vm = process->runtime;
    struct link *links = &chain->links[chain->count];
    uint32_t instance = runtime_instance(vm, section.start->value);
    struct modules *modules = instance ? vm->instances.items[instance - 1] : NULL;
    bool has_news = false;
    for (size_t i = 0; i < section.count; i++) {
        const struct vm_entry *entry = section.start + 1 + i;
        links[i] = (struct link){.entry = entry};
        if (entry->kind == VM_LUA)
            links[i].prototype = runtime_prototype(runtime, vm, entry, &has_news);
        else if (entry->kind == VM_C)
            links[i].code = runtime_c_function(process, entry->body, &has_news);
    }
    links[section.count] = (struct link){.entry = section.start};
    if (modules) {
        modules->is_outdated |= has_news;
        modules_survey(modules, &runtime->memory);
        chain->can_change |= modules->is_outdated;
    }
    for (size_t i = 0; i < section.count; i++) {
        name_link(chain, runtime, vm, modules, &links[i]);
        links[i].is_fresh = is_fresh(vm->info.layout.version, &links[i], &links[i + 1]);
    }
    chain->count += section.count + 1;
    chain->instance = chain->instance ? chain->instance : instance;
}

void chain_build(struct chain *chain, struct runtime *runtime, struct process *process,
                 const struct vm_entry *entries, size_t count)
{
    struct vm_process *vm = process->runtime;
    struct section_span sections[VM_MAX_ENTRIES];
    chain->count = chain->instance = 0;
    chain->is_collecting = chain->is_cut = chain->can_change = false;
    runtime_trim(runtime, vm);
    if (!vm || !count || entries[0].kind != VM_HEADER || entries[0].pc != vm->info.layout.version)
        return;
    chain->is_collecting = entries[0].flags & VM_COLLECTING;
    vm_memory_use(&runtime->memory, &process->reader, &vm->info);
    size_t section_count = sort_sections(chain, entries, count, sections);
    for (size_t i = 0; i < section_count; i++)
        add_section(chain, runtime, process, sections[i]);
}
