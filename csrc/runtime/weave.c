#include "runtime/weave.h"

#define UNPLACED UINT16_MAX

enum role { ROLE_NONE, ROLE_INTERPRETER, ROLE_RESUME };

/*
 * A sample can fall between the VM's noting a call and the native call itself, or likewise on the way back.
 * So the innermost frames are matched in each of these ways, and the best fit is taken.
 */
enum edge { EDGE_NONE, EDGE_SPARE_NATIVE_FRAME, EDGE_NO_NATIVE_FRAME, EDGE_COUNT };

struct loom {
    const struct chain *chain;
    struct native_stack native;
    bool is_jit;
    uint8_t roles[MAX_USER_FRAMES + 1];
    uint16_t next_role[MAX_USER_FRAMES + 2]; /* the first frame from here out that has one; else the count */
};

struct fit {
    int score;
    uint16_t under[VM_MAX_ENTRIES]; /* for each link, the native frame that is its nearest caller */
    size_t matched;                 /* the native frames below this have been accounted for */
};

bool weave_is_needed(struct native_stack native)
{
    for (size_t i = 0; i < native.count; i++) {
        if (vm_code_of(native.frames[i].origin))
            return true;
    }
    return false;
}

static void find_roles(struct loom *loom, const struct vm_process *vm)
{
    size_t count = loom->native.count;
    loom->roles[count] = ROLE_NONE;
    loom->next_role[count] = loom->next_role[count + 1] = (uint16_t)count;
    for (size_t i = count; i-- > 0;) {
        const struct store_frame *frame = &loom->native.frames[i];
        const struct vm_code *code = vm && frame->origin == vm->image ? vm_code_of(vm->image) : NULL;
        loom->roles[i] = !code                                          ? ROLE_NONE
                         : range_has(code->interpreter, frame->address) ? ROLE_INTERPRETER
                         : range_has(code->resume, frame->address)      ? ROLE_RESUME
                                                                        : ROLE_NONE;
        loom->next_role[i] = loom->roles[i] ? (uint16_t)i : loom->next_role[i + 1];
    }
}

/* A C function has no native frame after a tail call, or once its coroutine has yielded across it. */
static uint16_t place_c_function(const struct loom *loom, struct fit *fit, const struct link *link)
{
    for (size_t at = fit->matched; at < loom->next_role[fit->matched]; at++) {
        if (range_has(link->code, loom->native.addresses[at])) {
            fit->score += 2;
            fit->matched = at + 1;
            return (uint16_t)fit->matched;
        }
    }
    return UNPLACED;
}

static void match_links(const struct loom *loom, enum edge edge, struct fit *fit)
{
    const struct chain *chain = loom->chain;
    bool lacks_frame = edge == EDGE_NO_NATIVE_FRAME;
    for (size_t i = 0; i < chain->count; i++) {
        const struct link *link = &chain->links[i];
        uint16_t next = loom->next_role[fit->matched];
        if (link->entry->kind == VM_C) {
            fit->under[i] = place_c_function(loom, fit, link);
            lacks_frame = false;
        } else if (link->entry->kind == VM_SECTION) {
            bool ends_here = loom->is_jit
                                 ? loom->roles[next] == ROLE_INTERPRETER
                                 : loom->roles[next] == ROLE_RESUME && !(link->entry->flags & VM_MAIN);
            fit->under[i] = ends_here ? next : (uint16_t)fit->matched;
            fit->matched = ends_here ? next + 1U : fit->matched;
        } else if (lacks_frame) {
            fit->under[i] = 0;
            lacks_frame = !link->is_fresh;
        } else {
            /* What a coroutine was running when it last yielded has no native frames: it goes under the
             * resume. */
            fit->under[i] = next;
            fit->matched = next + (link->is_fresh && loom->roles[next] == ROLE_INTERPRETER);
            fit->score -= link->is_fresh && loom->roles[next] == ROLE_NONE;
        }
    }
}

static void try_fit(const struct loom *loom, enum edge edge, struct fit *fit)
{
    const struct chain *chain = loom->chain;
    uint16_t first = loom->next_role[0];
    fit->score = 0;
    fit->matched = edge == EDGE_SPARE_NATIVE_FRAME && loom->roles[first] ? first + 1U : 0;
    match_links(loom, edge, fit);
    uint16_t callers = (uint16_t)loom->native.count;
    for (size_t i = chain->count; i-- > 0;)
        callers = fit->under[i] = fit->under[i] == UNPLACED ? callers : fit->under[i];
    for (size_t at = fit->matched; at < loom->native.count && !chain->is_cut; at++)
        fit->score -= loom->roles[at] == ROLE_INTERPRETER ? 3 : 0;
}

/* The stack as it is built, from the root. */
struct cloth {
    struct runtime *runtime;
    struct store_frame *frames;
    size_t count;
    bool has_lua;       /* the sample has Lua frames to stand for the interpreter's */
    bool is_in_vm;      /* what a host's file runs now is the VM's work, not the host's own */
    bool is_collecting; /* and that has been said */
};

static void add(struct cloth *cloth, struct store_frame frame)
{
    if (cloth->count < MAX_WOVEN_FRAMES)
        cloth->frames[cloth->count++] = frame;
}

static void add_made(struct cloth *cloth, struct store_frame frame)
{
    if (frame.origin)
        add(cloth, frame);
}

static void add_collector(struct cloth *cloth)
{
    if (!cloth->is_collecting)
        add_made(cloth,
                 (struct store_frame){runtime_function(cloth->runtime, "[garbage collector]", ""), 0, 0});
    cloth->is_collecting = true;
}

static void add_native(struct cloth *cloth, struct store_frame frame)
{
    const struct vm_code *code = cloth->has_lua ? vm_code_of(frame.origin) : NULL;
    const struct image *image = frame.origin;
    enum lua_frames mode = cloth->runtime->mode;
    if (code && vm_code_is_collector(code, frame.address))
        add_collector(cloth);
    /* A trace is the VM's work too. */
    bool is_trace = cloth->is_in_vm && image && image->kind == IMAGE_GENERATED;
    cloth->is_in_vm =
        is_trace || (code && (code->is_alone || cloth->is_in_vm || vm_code_is_api(code, frame.address)));
    if (!cloth->has_lua || mode == FRAMES_FULL || (mode == FRAMES_MIXED && !cloth->is_in_vm))
        add(cloth, frame);
}

static void add_link(struct cloth *cloth, const struct link *link)
{
    if (link->entry->kind == VM_SECTION)
        return;
    add_made(cloth, link->frame);
    cloth->is_in_vm = link->entry->kind != VM_C;
    cloth->is_collecting = false;
}

/* Why a native frame should have Lua frames under it and has none; NULL if it should not. */
static const char *lack_at(const struct loom *loom, const struct fit *fit, size_t at, const char *absence)
{
    const struct store_frame *frame = &loom->native.frames[at];
    const struct vm_code *code = vm_code_of(frame->origin);
    if (!code)
        return NULL;
    if (loom->roles[at] == ROLE_INTERPRETER)
        return at >= fit->matched && !loom->chain->is_cut ? absence : NULL;
    if (!code->interpreter.size)
        return !at || loom->native.frames[at - 1].origin != frame->origin ? code->problem : NULL;
    if (!range_has(code->interpreter, frame->address))
        return NULL;
    return code->version ? "second copy of Lua in the process" : code->problem;
}

size_t weave(struct runtime *runtime, const struct process *process, const struct chain *chain,
             struct native_stack native, const char *absence, struct store_frame woven[MAX_WOVEN_FRAMES])
{
    const struct vm_process *vm = process->runtime;
    struct loom loom;
    struct fit fits[EDGE_COUNT], *fit = &fits[EDGE_NONE];
    loom.chain = chain;
    loom.native = native;
    loom.is_jit = vm && vm->info.layout.version == VM_LUAJIT;
    find_roles(&loom, vm);
    for (int edge = EDGE_NONE; edge < (chain->count ? EDGE_COUNT : 1); edge++) {
        try_fit(&loom, (enum edge)edge, &fits[edge]);
        fit = fits[edge].score > fit->score ? &fits[edge] : fit;
    }
    struct cloth cloth = {.runtime = runtime, .frames = woven};
    for (size_t i = 0; i < chain->count; i++)
        cloth.has_lua |= chain->links[i].frame.origin != NULL;
    size_t left = chain->count;
    for (size_t at = native.count + 1; at-- > 0;) {
        if (at < native.count) {
            const char *lack = lack_at(&loom, fit, at, absence);
            /* A PUC-Rio interpreter reaches a C function through a helper, which a tail call leaves exposed.
             */
            bool is_helper = !loom.is_jit && loom.roles[at + 1] == ROLE_INTERPRETER && !cloth.is_in_vm &&
                             cloth.has_lua && native.frames[at].origin == native.frames[at + 1].origin;
            if (!is_helper || runtime->mode == FRAMES_FULL)
                add_native(&cloth, native.frames[at]);
            if (lack)
                add_made(&cloth, chain_note(runtime, lack));
        }
        size_t before = left;
        while (left && fit->under[left - 1] >= at)
            add_link(&cloth, &chain->links[--left]);
        if (chain->is_collecting && before && !left)
            add_collector(&cloth);
    }
    return cloth.count;
}
