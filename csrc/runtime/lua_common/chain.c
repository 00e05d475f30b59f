#include "runtime/lua_common/chain.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/lua_common/call_site.h"

struct naming {
    struct chain *chain;
    struct vm_memory *memory;
    struct vm *vm;
    struct weaving *weaving;
};

struct coroutine {
    const struct vm_entry *start;
    size_t count; /* of the entries after it */
};

static int compare_places(const void *one, const void *other)
{
    uint64_t a = ((const struct coroutine *)one)->start->body,
             b = ((const struct coroutine *)other)->start->body;
    return a < b ? -1 : a > b;
}

/* The walk meets coroutines in any order. The C stack has the true one. */
static size_t sort_coroutines(const struct vm_entry *entries, size_t count, struct coroutine *coroutines)
{
    size_t found = 0;
    for (size_t i = 1; i < count; i++) {
        if (entries[i].kind == VM_COROUTINE)
            coroutines[found++] = (struct coroutine){&entries[i], 0};
        else if (found)
            coroutines[found - 1].count++;
    }
    qsort(coroutines, found, sizeof *coroutines, compare_places);
    /* One from beyond where the search gave up was met by chance, and those that it resumed may be missing.
     */
    while (found > 1 && entries[0].body && coroutines[found - 1].start->body > entries[0].body)
        found--;
    return found;
}

static struct call_name name_by_caller(struct vm_cache *cache, const struct link *callee,
                                       const struct link *caller)
{
    if ((callee->entry->kind == VM_LUA && callee->entry->flags & VM_TAIL) || caller->entry->flags & VM_HOOKED)
        return (struct call_name){0};
    if (caller->entry->kind != VM_COROUTINE && caller->entry->flags & VM_FINALIZING)
        return (struct call_name){"__gc", NAME_OF_ROLE};
    return caller->prototype ? cache_call_name(cache, caller->prototype, caller->entry->pc)
                             : (struct call_name){0};
}

static const char *why_unread(int error)
{
    if (error == EPERM || error == EACCES || error == ENOSYS)
        return "no permission to read names";
    return error == ESRCH ? "process ended before its names were read"
                          : "function collected before it was read";
}

static void name_link(const struct naming *naming, struct modules *modules, struct link *link)
{
    struct weaving *weaving = naming->weaving;
    enum vm_version version = naming->memory->walk.info.layout.version;
    const struct vm_entry *entry = link->entry;
    const struct prototype *prototype = link->prototype;
    if (entry->kind != VM_LUA && entry->kind != VM_C) {
        link->frame = weave_note(weaving, entry->kind == VM_FULL    ? "too deep"
                                          : entry->kind == VM_MOVED ? "callers had moved on"
                                                                    : "frames in flux");
        return;
    }
    if (entry->kind == VM_LUA && !prototype) {
        link->frame = weave_note(weaving, why_unread(naming->memory->error));
        naming->chain->can_change = true;
        return;
    }
    struct call_name name = name_by_caller(naming->vm->state, link, link + 1);
    prototype = prototype && !prototype->is_built_in ? prototype : NULL;
    /* The tracebacks of Lua 5.1 and LuaJIT know nothing of modules, so there a caller's word comes first. */
    bool asks_modules = name.rank <= NAME_OF_ROLE || !prototype || is_after_51(version);
    const char *in_module = modules && asks_modules ? modules_name(modules, naming->memory, entry) : NULL;
    if (in_module)
        name = (struct call_name){in_module, NAME_OF_ORIGIN};
    if (prototype) {
        const char *text = name.text ? name.text : prototype->is_main ? "main chunk" : "function";
        link->frame = weave_nameless(
            weaving, text, prototype->chunk, prototype_line(prototype, entry->pc),
            (struct function_detail){prototype->first_line, prototype->fingerprint, name.rank});
    } else if (name.text) {
        link->frame = weave_function(weaving, name.text, "", 0, 0);
    }
}

static bool is_fresh(enum vm_version version, const struct link *link, const struct link *caller)
{
    if (version == VM_LUAJIT) /* which lists a coroutine anew for each of its native frames */
        return false;
    /* Where the callers are missing, the note that says so stands for the outermost. */
    if (caller->entry->kind != VM_LUA && caller->entry->kind != VM_FULL)
        return true;
    if (version == VM_LUA54)
        return link->entry->flags & VM_FRESH;
    return caller->entry->flags & (VM_HOOKED | VM_FINALIZING) ||
           (caller->prototype && !call_site_is_plain(caller->prototype, caller->entry->pc));
}

static void add_coroutine(const struct naming *naming, struct coroutine coroutine)
{
    struct chain *chain = naming->chain;
    struct link *links = &chain->links[chain->count];
    struct modules *modules = cache_instance(naming->vm, coroutine.start->value);
    bool has_news = false;
    if (modules && !modules->instance)
        return;
    for (size_t i = 0; i < coroutine.count; i++) {
        const struct vm_entry *entry = coroutine.start + 1 + i;
        links[i] = (struct link){.entry = entry};
        if (entry->kind == VM_LUA)
            links[i].prototype = cache_prototype(naming->vm->state, naming->memory, entry, &has_news);
        else if (entry->kind == VM_C)
            links[i].code = cache_c_function(naming->vm, entry->body, &has_news);
    }
    links[coroutine.count] = (struct link){.entry = coroutine.start};
    if (modules) {
        modules->is_outdated |= has_news;
        modules_survey(modules, naming->memory);
        chain->can_change |= modules->is_outdated;
        chain->instance = chain->instance ? chain->instance : modules->instance;
    }
    for (size_t i = 0; i < coroutine.count; i++) {
        name_link(naming, modules, &links[i]);
        links[i].is_fresh = is_fresh(naming->memory->walk.info.layout.version, &links[i], &links[i + 1]);
    }
    chain->count += coroutine.count + 1;
}

void chain_build(struct chain *chain, struct vm_memory *memory, struct vm *vm, struct vm_section section,
                 struct weaving *weaving)
{
    const struct vm_entry *entries = (const struct vm_entry *)section.words;
    size_t count = section.count * 8 / sizeof *entries;
    struct coroutine coroutines[VM_MAX_ENTRIES];
    chain->count = chain->instance = 0;
    chain->state = STATE_NONE;
    chain->is_collecting = chain->is_cut = chain->can_change = false;
    cache_trim(vm->state);
    if (!count || entries[0].kind != VM_HEADER)
        return;
    chain->is_collecting = entries[0].flags & VM_COLLECTING;
    for (size_t i = 1; i < count; i++)
        chain->is_cut |= entries[i].kind == VM_FULL || entries[i].kind == VM_MOVED;
    size_t coroutine_count = sort_coroutines(entries, count, coroutines);
    for (size_t i = 0; i < coroutine_count; i++)
        add_coroutine(&(struct naming){chain, memory, vm, weaving}, coroutines[i]);
}

size_t chain_list_coroutines(struct vm_section section, uint64_t *addresses, size_t most)
{
    struct coroutine coroutines[VM_MAX_ENTRIES];
    size_t count = section.count * 8 / sizeof(struct vm_entry);
    count = count ? sort_coroutines((const struct vm_entry *)section.words, count, coroutines) : 0;
    for (size_t i = 0; i < count && i < most; i++)
        addresses[i] = coroutines[i].start->state;
    return count < most ? count : most;
}
