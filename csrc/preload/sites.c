#include "preload/sites.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "preload/known.h"
#include "preload/walkers.h"

#define MOST_ASKS 3 /* for the rules of one stack */
#define RECENT_SITES 4096
#define LOADER_BYTES (512 << 10)

struct workspace {
    uint32_t epoch, vm_count;
    struct channel_vm vms[MAX_VMS];
    _Alignas(16) struct recent_site {
        uint64_t hash;
        uint32_t site;
    } recent[RECENT_SITES]; /* which stay in the CPU's cache, as all that are known cannot */
    struct native_walk native;
    struct lua_workspace lua;
    struct python_workspace python;
    __u64 words[MAX_RUNTIME_WORDS];
};

/* Threads share them, so none has to be seen to end. Each tries the one that it had last first. */
static size_t claim_workspace(struct link *link)
{
    static OF_THREAD size_t latest;
    for (size_t i = 0; i < WORKSPACES; i++) {
        size_t at = (latest + i) % WORKSPACES;
        if (!atomic_exchange_explicit(&link->workspaces[at].is_claimed, true, memory_order_acquire))
            return latest = at;
    }
    return WORKSPACES;
}

/* False while prof is changing what it has told. */
static bool catch_up(struct workspace *workspace, const struct channel *channel)
{
    uint32_t epoch = atomic_load_explicit(&channel->epoch, memory_order_acquire);
    if (workspace->epoch == epoch)
        return true;
    workspace->native.count = workspace->epoch = 0;
    workspace->vm_count = channel->vm_count;
    __builtin_memcpy(workspace->vms, channel->vms, sizeof workspace->vms);
    atomic_thread_fence(memory_order_acquire);
    if (epoch % 2 || channel->epoch != epoch)
        return false;
    for (size_t i = 0; i < workspace->vm_count; i++) {
        if (workspace->vms[i].walker == WALKER_LUA)
            notes_blocks = true;
    }
    workspace->epoch = epoch;
    return true;
}

INLINED void visit_vms(struct workspace *workspace, struct look *look, bool is_sketch)
{
    for (size_t i = 0; i < workspace->vm_count && !look->is_unsure; i++) {
        const struct channel_vm *vm = &workspace->vms[i];
        if (vm->walker == WALKER_LUA)
            (is_sketch ? lua_sketch : lua_walk)(&workspace->lua, vm, look);
        else if (vm->walker == WALKER_PYTHON)
            (is_sketch ? python_sketch : python_walk)(&workspace->python, vm, look);
        else
            look->is_unsure = vm->place.flags & VM_ALWAYS_WALKED || look->view.has_generated_code ||
                              look_passes_through(look, vm->place.interpreter, vm->place.interpreter_size);
    }
}

static uint32_t new_site(struct link *link)
{
    uint32_t site = ++link->last_site & LAST_SITE;
    return site ? site : ++link->last_site & LAST_SITE;
}

/* 0 if it is left to the kernel. It is sent even so, since Python's walker describes a function only once. */
NOT_INLINED static uint32_t describe(struct workspace *workspace, struct look *look)
{
    const struct view *view = &look->view;
    look->words = workspace->words;
    visit_vms(workspace, look, false);
    uint32_t site = new_site(look->link);
    struct entry entry = entry_begin(look->link, 2 + view->count + look->word_count, site);
    if (!entry.channel)
        return 0;
    union site_heading heading = {.word = 0};
    heading.frames = (uint16_t)view->count;
    heading.status = (uint16_t)workspace->native.status;
    entry_put(&entry, 1, heading.word);
    for (size_t i = 0; i < view->count; i++)
        entry_put(&entry, 2 + i, view->frames[i]);
    for (size_t i = 0; i < look->word_count; i++)
        entry_put(&entry, 2 + view->count + i, look->words[i]);
    entry_end(&entry, ENTRY_SITE);
    if (look->has_news)
        link_ask(look->link, entry.at, true);
    if (!look->can_change && !look->is_unsure)
        known_put(look->link, look->hash, site);
    return look->is_unsure ? 0 : site;
}

INLINED bool is_kept(const struct link *link, uint32_t site)
{
    return site && ((RELAXED(link->last_site) - site) & LAST_SITE) < KEPT_SITES / 2;
}

static uint32_t walk(struct link *link, struct workspace *workspace, const __u64 *regs, uint64_t *missing)
{
    struct channel *channel = link->channel;
    struct look look = {.link = link};
    if (!catch_up(workspace, channel))
        return 0;
    if (!native_walk(&workspace->native, channel, workspace->epoch, regs, &look.view)) {
        *missing = workspace->native.missing;
        return 0;
    }
    enum walk_status status = workspace->native.status;
    /* The kernel's walkers search what lies beyond a walk that is cut. */
    look.is_unsure = channel->epoch != workspace->epoch ||
                     (workspace->vm_count && status != STATUS_COMPLETE && status != STATUS_ZERO_RETURN);
    /* Generated code may soon be other code, with another name. */
    look.hash = look.view.hash + (look.view.has_generated_code ? RELAXED(channel->age) : 0);
    visit_vms(workspace, &look, true);
    if (look.is_unsure)
        return 0;
    look.hash = hash_mix(look.hash, 0);
    struct recent_site *recent = &workspace->recent[look.hash % RECENT_SITES];
    if (recent->hash != look.hash || !is_kept(link, recent->site))
        *recent = (struct recent_site){look.hash, known_get(link, look.hash)};
    return is_kept(link, recent->site) ? recent->site : describe(workspace, &look);
}

/* 0 if it is left to the kernel. */
static uint32_t walk_somewhere(struct link *link, const __u64 *regs, uint64_t *missing)
{
    size_t at = claim_workspace(link);
    if (at == WORKSPACES)
        return 0;
    struct workspace **workspace = &link->workspaces[at].workspace;
    if (SELDOM(!*workspace))
        *workspace = pages_new(sizeof **workspace, MAP_PRIVATE, MADV_DONTFORK);
    uint32_t site = *workspace ? walk(link, *workspace, regs, missing) : 0;
    atomic_store_explicit(&link->workspaces[at].is_claimed, false, memory_order_release);
    return site;
}

/* New code may lie where prof has given rules for other. The loader allocates before it runs any. */
static void mind_loader(struct link *link, const void *caller)
{
    static _Atomic uint64_t loader;
    uint32_t loads = RELAXED(link->loads);
    if (SELDOM(!RELAXED(loader))) {
        int saved = errno;
        /* It has no base if it is the program. */
        loader = getauxval(AT_BASE) ? getauxval(AT_BASE) : LOADER_BYTES;
        errno = saved;
    }
    if (SELDOM((uintptr_t)caller - RELAXED(loader) < LOADER_BYTES))
        link->loads++;
    else if (SELDOM(loads != RELAXED(link->loads_known)) && link_ask(link, 0, false))
        link->loads_known = loads;
}

NOT_INLINED static uint32_t site_at(const __u64 *regs, const void *caller)
{
    struct link *link = link_at_hand();
    if (!link && !(link = link_open()))
        return 0;
    mind_loader(link, caller);
    for (int asks = 0;; asks++) {
        uint64_t missing = 0;
        uint32_t site = walk_somewhere(link, regs, &missing);
        if (site)
            return site;
        prof_stack(link->channel, link->channel->owner, site = new_site(link), missing);
        if (!missing || asks == MOST_ASKS || !link_ask(link, 0, false))
            return site;
    }
}

/* Nothing here outlives a call, so the registers that calls keep are still the caller's. */
NOT_INLINED uint32_t site_here(const void *caller)
{
    __u64 regs[UW_REGISTERS];
#if defined(__x86_64__)
    __asm__ volatile("mov %%r15, (%0)\nmov %%r14, 8(%0)\nmov %%r13, 16(%0)\nmov %%r12, 24(%0)\n"
                     "mov %%rbp, 32(%0)\nmov %%rbx, 40(%0)\nmov %%rsp, %c1(%0)\n"
                     "lea (%%rip), %%rax\nmov %%rax, %c2(%0)"
                     :
                     : "D"(regs), "i"(8 * UW_SP), "i"(8 * UW_PC)
                     : "rax", "memory");
#else
    __asm__ volatile("stp x19, x20, [%0, 152]\nstp x21, x22, [%0, 168]\nstp x23, x24, [%0, 184]\n"
                     "stp x25, x26, [%0, 200]\nstp x27, x28, [%0, 216]\nstp x29, x30, [%0, 232]\n"
                     "mov x9, sp\nadr x10, .\nstp x9, x10, [%0, 248]"
                     :
                     : "r"(regs)
                     : "x9", "x10", "memory");
#endif
    uint32_t site = site_at(regs, caller);
    __asm__ volatile("" : : : "memory"); /* no tail call: the walk starts in this frame */
    return site;
}
