#include "runtime/lua_common/place.h"

#include <limits.h>

#include "runtime/lua_common/call_site.h"

#define UNPLACED UINT16_MAX
#define MAX_HELPERS 3 /* that it takes to make a call and to end it */

enum role { ROLE_NONE, ROLE_INTERPRETER, ROLE_RESUME };

/*
 * A sample can fall between the VM's noting a call and the native call itself, or likewise on the way back.
 * An error drops many native frames before the VM forgets their calls. So the innermost frames are matched in
 * each of these ways, and the best fit is taken.
 */
enum edge { EDGE_NONE, EDGE_SPARE_NATIVE_FRAME, EDGE_NO_NATIVE_FRAME, EDGE_UNWOUND, EDGE_COUNT };

/* The two that are to be matched. */
struct stacks {
    const struct vm *vm;
    const struct weaving *weaving;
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

static void find_roles(struct stacks *stacks)
{
    size_t count = stacks->native.count;
    stacks->roles[count] = ROLE_NONE;
    stacks->next_role[count] = stacks->next_role[count + 1] = (uint16_t)count;
    for (size_t i = count; i-- > 0;) {
        const struct store_frame *frame = &stacks->native.frames[i];
        const struct vm_code *code =
            weave_is_in(stacks->weaving, i, stacks->vm) ? vm_code_of(stacks->vm) : NULL;
        stacks->roles[i] = !code                                               ? ROLE_NONE
                           : range_has(code->file.interpreter, frame->address) ? ROLE_INTERPRETER
                           : range_has(code->resume, frame->address)           ? ROLE_RESUME
                                                                               : ROLE_NONE;
        stacks->next_role[i] = stacks->roles[i] ? (uint16_t)i : stacks->next_role[i + 1];
    }
}

/* The first native frame of a C function from an index on, short of the next that has a role; or UNPLACED. */
static size_t find_c_function(const struct stacks *stacks, const struct link *link, size_t from)
{
    for (size_t at = from; at < stacks->next_role[from]; at++) {
        /* Another VM, or C itself, may have called it too. */
        bool is_our_call = at + 1 == stacks->native.count || weave_is_in(stacks->weaving, at + 1, stacks->vm);
        if (is_our_call && range_has(link->code, stacks->native.addresses[at]))
            return at;
    }
    return UNPLACED;
}

/* A C function has no native frame after a tail call, or once its coroutine has yielded across it. */
static uint16_t place_c_function(const struct stacks *stacks, struct fit *fit, const struct link *link)
{
    size_t at = find_c_function(stacks, link, fit->matched);
    /* If it is calling itself, the one frame is the caller's. */
    if (at == UNPLACED || (link == stacks->chain->links && link[1].code.start == link->code.start &&
                           find_c_function(stacks, link, at + 1) == UNPLACED))
        return UNPLACED;
    fit->score += 2;
    fit->matched = at + 1;
    return (uint16_t)fit->matched;
}

static void match_links(const struct stacks *stacks, enum edge edge, struct fit *fit)
{
    const struct chain *chain = stacks->chain;
    bool lacks_frame = edge == EDGE_NO_NATIVE_FRAME, is_unwound = edge == EDGE_UNWOUND;
    for (size_t i = 0; i < chain->count; i++) {
        const struct link *link = &chain->links[i];
        uint16_t next = stacks->next_role[fit->matched];
        if (link->entry->kind == VM_C) {
            fit->under[i] = place_c_function(stacks, fit, link);
            lacks_frame = false;
            is_unwound &= fit->under[i] == UNPLACED;
        } else if (link->entry->kind == VM_COROUTINE) {
            bool ends_here = stacks->is_jit
                                 ? stacks->roles[next] == ROLE_INTERPRETER
                                 : stacks->roles[next] == ROLE_RESUME && !(link->entry->flags & VM_MAIN);
            fit->under[i] = ends_here ? next : (uint16_t)fit->matched;
            fit->matched = ends_here ? next + 1U : fit->matched;
            is_unwound &= !ends_here;
        } else if (lacks_frame || is_unwound) {
            fit->under[i] = 0;
            lacks_frame = !link->is_fresh;
        } else {
            /* What a coroutine was running when it last yielded has no native frames: it goes under the
             * resume. */
            fit->under[i] = next;
            fit->matched = next + (link->is_fresh && stacks->roles[next] == ROLE_INTERPRETER);
            fit->score -= link->is_fresh && stacks->roles[next] == ROLE_NONE;
        }
    }
    /* With nothing that caught the error, it is likelier that the native stack was cut short. */
    fit->score = is_unwound ? INT_MIN / 2 : fit->score;
}

static bool is_vm_work(const struct stacks *stacks, size_t at)
{
    const struct vm_code *code = vm_code_of(stacks->vm);
    return weave_is_in(stacks->weaving, at, stacks->vm) &&
           (code->is_alone || vm_code_is_api(code, stacks->native.frames[at].address));
}

/* A C function with no native frame goes under its caller, and under that one's way back into the VM. */
static void place_the_rest(const struct stacks *stacks, struct fit *fit)
{
    const struct chain *chain = stacks->chain;
    size_t callers = stacks->native.count;
    for (size_t i = chain->count; i-- > 0;) {
        if (fit->under[i] == UNPLACED && i + 1 < chain->count && chain->links[i + 1].entry->kind == VM_C) {
            size_t callee = i, at = callers;
            while (callee && fit->under[callee] == UNPLACED)
                callee--;
            size_t lowest = fit->under[callee] == UNPLACED ? 0 : fit->under[callee];
            while (at > lowest && !is_vm_work(stacks, at - 1))
                at--;
            callers = at > lowest ? at : callers;
        }
        callers = fit->under[i] = fit->under[i] == UNPLACED ? (uint16_t)callers : fit->under[i];
    }
}

static void try_fit(const struct stacks *stacks, enum edge edge, struct fit *fit)
{
    const struct chain *chain = stacks->chain;
    uint16_t first = stacks->next_role[0];
    fit->score = 0;
    fit->matched = edge == EDGE_SPARE_NATIVE_FRAME && stacks->roles[first] ? first + 1U : 0;
    /* A Lua function cannot have called the interpreter by way of other code than the VM's. */
    bool is_from_lua = fit->matched && chain->links[0].entry->kind == VM_LUA;
    for (size_t at = fit->matched; is_from_lua && at < stacks->next_role[fit->matched]; at++)
        fit->score = weave_is_in(stacks->weaving, at, stacks->vm) ? fit->score : INT_MIN / 2;
    match_links(stacks, edge, fit);
    place_the_rest(stacks, fit);
    for (size_t at = fit->matched; at < stacks->native.count && !chain->is_cut; at++)
        fit->score -= stacks->roles[at] == ROLE_INTERPRETER ? 3 : 0;
}

/* Goes from the root to the leaf. */
struct descent {
    struct weaving *weaving;
    const struct vm *vm;
    bool has_lua;       /* the sample has Lua frames to stand for the interpreter's */
    bool is_in_vm;      /* what a host's file runs now is the VM's work, not the host's own */
    bool is_collecting; /* and that has been said */
};

static void add_collector(struct descent *descent, size_t under)
{
    if (!descent->is_collecting)
        weave_add(descent->weaving, under, weave_function(descent->weaving, "[garbage collector]", "", 0, 0));
    descent->is_collecting = true;
}

static void pass_native(struct descent *descent, const struct stacks *stacks, size_t at)
{
    const struct store_frame *frame = &stacks->native.frames[at];
    const struct image *image = frame->origin;
    const struct vm_code *code =
        weave_is_in(descent->weaving, at, descent->vm) ? vm_code_of(descent->vm) : NULL;
    /* A PUC-Rio interpreter reaches a C function through a helper, which a tail call leaves exposed. */
    if (code && !stacks->is_jit && stacks->roles[at + 1] == ROLE_INTERPRETER && !descent->is_in_vm) {
        weave_hide(descent->weaving, at);
        return;
    }
    if (code && vm_code_is_collector(code, frame->address))
        add_collector(descent, at + 1);
    /* A trace is the VM's work too. */
    bool is_trace = descent->is_in_vm && image && image->kind == IMAGE_GENERATED;
    descent->is_in_vm =
        is_trace || (code && (code->is_alone || descent->is_in_vm || vm_code_is_api(code, frame->address)));
    if (descent->is_in_vm)
        weave_hide(descent->weaving, at);
}

static void add_link(struct descent *descent, const struct link *link, size_t under)
{
    if (link->entry->kind == VM_COROUTINE)
        return;
    weave_add(descent->weaving, under, link->frame);
    descent->is_in_vm = link->entry->kind != VM_C;
    descent->is_collecting = false;
}

static const struct fit *best_fit(const struct stacks *stacks, struct fit fits[EDGE_COUNT])
{
    const struct fit *best = &fits[EDGE_NONE];
    for (int edge = EDGE_NONE; edge < (stacks->chain->count ? EDGE_COUNT : 1); edge++) {
        try_fit(stacks, (enum edge)edge, &fits[edge]);
        best = fits[edge].score > best->score ? &fits[edge] : best;
    }
    return best;
}

/*
 * PUC-Rio Lua makes a record the current call before filling it in, and puts a result in the function's place
 * before dropping it. So while only the interpreter's helpers run, the top may be an earlier call, or a
 * result.
 */
static bool has_doubtful_top(const struct stacks *stacks)
{
    const struct vm_code *code = vm_code_of(stacks->vm);
    const struct link *top = stacks->chain->links;
    size_t depth = stacks->next_role[0];
    if (stacks->chain->count < 3 || top[1].entry->kind != VM_LUA || !depth || depth > MAX_HELPERS ||
        stacks->roles[depth] != ROLE_INTERPRETER)
        return false;
    if (top->entry->kind != VM_C && (!top->prototype || !vm_saves_pc(&code->layout) ||
                                     !call_site_is_return(top->prototype, top->entry->pc)))
        return false;
    for (size_t at = 0; at < depth; at++) {
        if (!weave_is_in(stacks->weaving, at, stacks->vm) ||
            !vm_code_is_helper(code, stacks->native.frames[at].address))
            return false;
    }
    /* A C function that has called Lua is further out. */
    return top->entry->kind != VM_C || find_c_function(stacks, top, depth + 1) == UNPLACED;
}

static enum vm_state state_of(const struct chain *chain, bool is_collecting)
{
    if (is_collecting)
        return STATE_COLLECTOR;
    if (chain->state)
        return chain->state;
    return chain->count && chain->links[0].entry->kind == VM_C ? STATE_C : STATE_INTERPRETED;
}

/* A host with fibers may call into a state that is asleep in another, whose C frames then follow this one's.
 */
static void drop_other_stacks(struct chain *chain, const struct stacks *stacks)
{
    /* Each of LuaJIT's has a frame of the interpreter, and each of any Lua's some frame of its file. */
    size_t frames = 0, kept = 0;
    for (size_t at = 0; at < stacks->native.count; at++)
        frames += stacks->is_jit ? stacks->roles[at] == ROLE_INTERPRETER
                                 : weave_is_in(stacks->weaving, at, stacks->vm);
    for (; frames && kept < chain->count; kept++)
        frames -= chain->links[kept].entry->kind == VM_COROUTINE;
    chain->count = kept;
}

void place_chain(struct chain *chain, const struct vm *vm, const char *absence, struct weaving *weaving)
{
    struct stacks stacks;
    struct fit fits[EDGE_COUNT];
    stacks.vm = vm;
    stacks.weaving = weaving;
    stacks.chain = chain;
    stacks.native = weaving->native;
    stacks.is_jit = vm_code_of(vm)->layout.version == VM_LUAJIT;
    find_roles(&stacks);
    if (stacks.native.is_complete && stacks.native.count) /* a suspended coroutine has none */
        drop_other_stacks(chain, &stacks);
    if (has_doubtful_top(&stacks))
        memmove(chain->links, chain->links + 1, --chain->count * sizeof *chain->links);
    const struct fit *fit = best_fit(&stacks, fits);
    struct descent descent = {.weaving = weaving, .vm = vm};
    for (size_t i = 0; i < chain->count; i++)
        descent.has_lua |= chain->links[i].frame.origin != NULL;
    weaving->has_frames |= descent.has_lua;
    size_t left = chain->count;
    for (size_t at = stacks.native.count + 1; at-- > 0;) {
        if (at < stacks.native.count && descent.has_lua)
            pass_native(&descent, &stacks, at);
        if (stacks.roles[at] == ROLE_INTERPRETER && at >= fit->matched && !chain->is_cut)
            weave_add(weaving, at, weave_note(weaving, absence));
        size_t before = left;
        if (chain->is_read_late && !chain->is_cut && left && left == chain->count &&
            fit->under[left - 1] >= at)
            weave_add(weaving, at, weave_note(weaving, "callers read after the sample"));
        while (left && fit->under[left - 1] >= at)
            add_link(&descent, &chain->links[--left], at);
        bool is_callback = chain->is_in_callback && at == stacks.next_role[0];
        if (is_callback)
            weave_add(weaving, at, weave_function(weaving, "[ffi callback]", "", 0, 0));
        if (chain->state == STATE_COLLECTOR && (chain->is_in_callback ? is_callback : before && !left))
            add_collector(&descent, at);
    }
    weaving->labels.state = state_of(chain, descent.is_collecting);
}
