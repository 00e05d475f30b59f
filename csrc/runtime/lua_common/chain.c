#include "runtime/lua_common/chain.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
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

/* One wrong name would stick to a function for the whole profile. So the VM must bear it out. */
static struct call_name confirmed_name(const struct naming *naming, const struct link *callee)
{
    struct vm_cache *cache = naming->vm->state;
    const struct link *caller = callee + 1;
    if (!caller->prototype)
        return (struct call_name){0};
    uint64_t key = hash_mix(hash_mix((uintptr_t)caller->prototype, ~(uint64_t)caller->entry->pc),
                            callee->prototype ? (uintptr_t)callee->prototype : callee->entry->value);
    const struct call_name *kept = cache_find_name(cache, key);
    if (kept)
        return *kept;
    struct call_name name = cache_call_name(cache, caller->prototype, caller->entry->pc);
    struct vm_entry held;
    bool holds = naming->memory->dialect->look_up(naming->memory, caller->entry, name, &held) &&
                 vm_is_same_function(&held, callee->entry);
    return cache_keep_name(cache, key, holds ? name : (struct call_name){0});
}

static struct call_name name_by_caller(const struct naming *naming, const struct modules *modules,
                                       const struct link *callee)
{
    struct vm_cache *cache = naming->vm->state;
    const struct link *caller = callee + 1;
    if ((callee->entry->kind == VM_LUA && callee->entry->flags & VM_TAIL) || caller->entry->flags & VM_HOOKED)
        return (struct call_name){0};
    if (caller->entry->kind != VM_COROUTINE && caller->entry->flags & VM_FINALIZING)
        return (struct call_name){.text = "__gc", .rank = NAME_OF_ROLE};
    if (!caller->prototype)
        return (struct call_name){0};
    struct call_name name = cache_call_name(cache, caller->prototype, caller->entry->pc);
    const struct dialect *dialect = naming->memory->dialect;
    if (!name.source || !dialect->check_name)
        return name;
    /* A module that has come since may settle it. */
    uint64_t key = hash_mix(hash_mix((uintptr_t)caller->prototype, caller->entry->pc),
                            modules ? modules->fields.count : 0);
    key = hash_mix(key, callee->prototype ? (uintptr_t)callee->prototype : callee->entry->value);
    const struct call_name *kept = cache_find_name(cache, key);
    return kept ? *kept
                : cache_keep_name(cache, key,
                                  dialect->check_name(cache, naming->memory, modules, callee, name));
}

static const char *why_unread(int error)
{
    if (error == EPERM || error == EACCES || error == ENOSYS)
        return "no permission to read names";
    return error == ESRCH ? "process ended before its names were read"
                          : "function collected before it was read";
}

static struct store_frame name_note(const struct naming *naming, const struct link *caller)
{
    const struct chain_note *note = naming->chain->note;
    const struct image *function = note->has_caller ? caller->frame.origin : NULL;
    char name[MAX_VM_TEXT + sizeof note->text];
    if (!note->is_sharing)
        return weave_note(naming->weaving, note->text);
    snprintf(name, sizeof name, "[shared: %.200s%s%s]", function ? (char *)function->names : "",
             function ? ", " : "", note->text);
    return weave_function(naming->weaving, name, "", 0, 0);
}

/* Redis and its kin give all scripts one chunk name, and keep each as f_ and its SHA-1. */
static bool is_script_name(const char *name)
{
    return name && strncmp(name, "f_", 2) == 0 && strspn(name + 2, "0123456789abcdef") == SHA_DIGITS &&
           !name[2 + SHA_DIGITS];
}

static struct call_name choose_name(const struct naming *naming, struct modules *modules,
                                    const struct link *link, const struct prototype *prototype)
{
    struct call_name name =
        naming->chain->is_unsteady ? confirmed_name(naming, link) : name_by_caller(naming, modules, link);
    /* The tracebacks of Lua 5.1 and LuaJIT know nothing of modules, so there a caller's word comes first. */
    bool asks_modules =
        name.rank <= NAME_OF_ROLE || !prototype || is_after_51(naming->memory->walk.info.layout.version);
    const char *in_module =
        modules && asks_modules ? modules_name(modules, naming->memory, link->entry) : NULL;
    if (in_module)
        return (struct call_name){.text = in_module, .rank = NAME_OF_ORIGIN};
    if (prototype && prototype->name)
        return (struct call_name){.text = prototype->name, .rank = NAME_OF_PLACE};
    if (prototype && (name.source == FROM_UPVALUE || name.source == FROM_DEFINITION) &&
        name.rank >= NAME_OF_PLACE && strcmp(prototype->chunk, link[1].prototype->chunk) == 0)
        cache_tell_apart(naming->vm->state, prototype, name.text);
    return name;
}

static struct store_frame name_function(const struct naming *naming, const struct link *link,
                                        struct call_name name)
{
    struct chain *chain = naming->chain;
    const struct prototype *prototype = link->prototype;
    char stripped[sizeof "function 00000000"];
    if (link[1].entry->kind == VM_COROUTINE && is_script_name(name.text)) {
        snprintf(chain->script, sizeof chain->script, "%s:%.*s", prototype->chunk, SHA_DIGITS, name.text + 2);
        chain->script_chunk = prototype->chunk;
        name.text = "script";
    }
    /* Without lines, all of a chunk's functions start at 0. */
    if (!prototype->first_line)
        snprintf(stripped, sizeof stripped, "function %04x", prototype->fingerprint & 0xffff);
    const char *text = name.text               ? name.text
                       : prototype->is_main    ? "main chunk"
                       : prototype->first_line ? "function"
                                               : stripped;
    bool is_of_script = chain->script_chunk && strcmp(chain->script_chunk, prototype->chunk) == 0;
    return weave_nameless(naming->weaving, text, is_of_script ? chain->script : prototype->chunk,
                          prototype_line(prototype, link->entry->pc),
                          (struct function_detail){prototype->first_line, prototype->fingerprint, name.rank});
}

static void name_link(const struct naming *naming, struct modules *modules, struct link *link)
{
    struct weaving *weaving = naming->weaving;
    const struct vm_entry *entry = link->entry;
    if (entry->kind == VM_NOTE) {
        link->frame = name_note(naming, link + 1);
    } else if (entry->kind == VM_UNSTARTED) {
        link->frame = weave_function(weaving, "[not started]", "", 0, 0);
    } else if (entry->kind != VM_LUA && entry->kind != VM_C) {
        link->frame = weave_note(weaving, entry->kind == VM_FULL    ? "too deep"
                                          : entry->kind == VM_MOVED ? "callers had moved on"
                                                                    : "frames in flux");
    } else if (entry->kind == VM_LUA && !link->prototype) {
        link->frame = weave_note(weaving, why_unread(naming->memory->error));
        naming->chain->can_change = true;
    } else if (link->prototype && !link->prototype->is_built_in) {
        link->frame = name_function(naming, link, choose_name(naming, modules, link, link->prototype));
    } else {
        const char *name = choose_name(naming, modules, link, NULL).text;
        link->frame = name ? weave_function(weaving, name, "", 0, 0) : link->frame;
    }
}

static bool is_fresh(const struct vm_layout *layout, const struct link *link, const struct link *caller)
{
    if (layout->version == VM_LUAJIT) /* which lists a coroutine anew for each of its native frames */
        return false;
    /* Where the callers are missing, the note that says so stands for the outermost. */
    if (layout->call.is_recursive || (caller->entry->kind != VM_LUA && caller->entry->kind != VM_FULL))
        return true;
    if (layout->version >= VM_LUA54)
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
    for (size_t i = coroutine.count; i-- > 0;) {
        name_link(naming, modules, &links[i]);
        links[i].is_fresh = is_fresh(&naming->memory->walk.info.layout, &links[i], &links[i + 1]);
    }
    chain->count += coroutine.count + 1;
}

void chain_build(struct chain *chain, struct vm_memory *memory, struct vm *vm, struct vm_section section,
                 struct weaving *weaving)
{
    const struct vm_entry *entries = (const struct vm_entry *)section.words;
    size_t count = section.count * 8 / sizeof *entries;
    static const enum vm_state states[] = {[VM_INTERPRETING] = STATE_INTERPRETED,
                                           [VM_COMPILED] = STATE_COMPILED,
                                           [VM_IN_C] = STATE_C,
                                           [VM_COLLECTING] = STATE_COLLECTOR,
                                           [VM_COMPILING] = STATE_COMPILER};
    struct coroutine coroutines[VM_MAX_ENTRIES];
    chain->count = chain->instance = 0;
    chain->state = STATE_NONE;
    chain->script_chunk = NULL;
    chain->is_in_callback = chain->is_read_late = chain->is_unsteady = chain->is_cut = chain->can_change =
        false;
    cache_trim(vm->state);
    if (!count || entries[0].kind != VM_HEADER)
        return;
    chain->is_in_callback = entries[0].flags & VM_IN_CALLBACK;
    chain->is_read_late = entries[0].flags & VM_READ_LATE;
    chain->is_unsteady = entries[0].flags & VM_UNSTEADY;
    chain->state = entries[0].pc < ARRAY_LENGTH(states) ? states[entries[0].pc] : STATE_NONE;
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
