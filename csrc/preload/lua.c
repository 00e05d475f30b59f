/* PUC-Rio Lua. */
#include "preload/known.h"
#include "preload/walkers.h"

/* Between two coroutines, what is read is a guess at a state. */
static int vm_read(struct vm_walk *walk, void *into, size_t size, uint64_t address)
{
    if (!walk->state)
        return !read_guess(into, size, address);
    bool is_read = read_bytes(into, size, address);
    ((struct lua_workspace *)walk)->look->is_unsure |= !is_read;
    return !is_read;
}

static int vm_read_stack(struct vm_walk *walk, void *into, size_t size, uint64_t address)
{
    (void)walk;
    return !read_bytes(into, size, address);
}

#define VM_IS_JIT 0
#define VM_FUNCTION static
#include "bpf/runtime/lua/walk.h"

/* A hash of where the interpreter's frames are; 0 if the thread is in none. */
static uint64_t turn_to(struct lua_workspace *workspace, const struct channel_vm *vm, struct look *look)
{
    struct vm_walk *walk = &workspace->walk;
    uint64_t shape = 0;
    for (size_t i = 0; i + 1 < look->view.count; i++) {
        bool is_interpreter = look->view.frames[i] - vm->place.interpreter < vm->place.interpreter_size;
        shape = is_interpreter ? shape * 0x9e3779b97f4a7c15ULL + look->view.stack_pointers[i] : shape;
    }
    if (workspace->vm != vm->place.number) {
        workspace->vm = vm->place.number;
        walk->info.interpreter = vm->place.interpreter;
        walk->info.interpreter_size = vm->place.interpreter_size;
        __builtin_memcpy(&walk->info.layout, &vm->settings, sizeof walk->info.layout);
    }
    workspace->look = look;
    return walk->shape = shape ? hash_mix(shape, vm->place.number) : 0;
}

typedef void state_visitor(struct vm_walk *walk, struct look *look);

INLINED void visit_open_state(struct vm_walk *walk, struct look *look, state_visitor *visit)
{
    /* Only its latest setjmp shows that it is not another thread's. */
    look->is_unsure |= !vm_word(walk->object, walk->info.layout.state.anchor) && look->link->last_thread > 1;
    if (!look->is_unsure)
        visit(walk, look);
    walk->state = 0;
}

static void search_states(struct vm_walk *walk, struct look *look, state_visitor *visit)
{
    const struct view *view = &look->view;
    vm_begin(walk, view->regs, view->stack_pointers[view->count - 1]);
    for (size_t i = 0; i + 1 < view->count; i++) {
        if (view->frames[i] - walk->info.interpreter < walk->info.interpreter_size)
            vm_add_frame(walk, view->stack_pointers[i], view->stack_pointers[i + 1]);
    }
    while (!look->is_unsure && walk->count < VM_MAX_ENTRIES && !vm_search(walk)) {
        if (walk->state)
            visit_open_state(walk, look, visit);
    }
    look->is_unsure |= !walk->state_count;
}

/* As in bpf/runtime/lua/recall.h: if the states of an earlier search are running from the same places, that
 * is all. */
INLINED void visit_states(struct vm_walk *walk, struct look *look, state_visitor *visit)
{
    struct vm_finding *finding = &walk->findings[walk->shape % VM_FINDINGS];
    uint64_t hash = look->hash;
    if (finding->shape == walk->shape) {
        const struct view *view = &look->view;
        const struct vm_layout *layout = &walk->info.layout;
        for (int i = UW_FIRST_PRESERVED; i <= UW_LAST_PRESERVED; i++)
            walk->regs[i] = view->regs[i];
        walk->regs[UW_SP] = view->regs[UW_SP];
        walk->stack_size = view->stack_pointers[view->count - 1] - view->regs[UW_SP];
        walk->places = walk->prototype = walk->source = walk->source_hash = walk->state = 0;
        walk->entries[0] = (struct vm_entry){.kind = VM_HEADER};
        walk->count = 1;
        size_t found = 0;
        for (;
             found < finding->count && read_guess(walk->object, layout->state.size, finding->states[found]) &&
             walk->object[layout->tag] == layout->state.tag && vm_open(walk, finding->states[found], 0);
             found++)
            visit_open_state(walk, look, visit);
        if (found == finding->count && walk->places == finding->places)
            return;
    }
    look->hash = hash;
    search_states(walk, look, visit);
    bool is_whole = !look->is_unsure && walk->state_count <= VM_RECALLED_STATES && !walk->entries[0].flags &&
                    walk->count < VM_MAX_ENTRIES;
    *finding = (struct vm_finding){is_whole ? walk->shape : 0, walk->places, .count = walk->state_count};
    __builtin_memcpy(finding->states, walk->states, sizeof finding->states);
}

/* Of the places where vm_puc_running_pc looks, those that lie in the prototype. */
static uint64_t sketch_running_pc(const struct vm_walk *walk, uint64_t prototype, uint64_t hash)
{
    const struct vm_layout *layout = &walk->info.layout;
    if (vm_saves_pc(layout) || !is_readable(prototype, layout->prototype.size))
        return hash;
    uint64_t code = word_at(prototype + layout->prototype.code.items),
             size = 4ULL * int_at(prototype + layout->prototype.code.count);
    for (int i = UW_FIRST_PRESERVED; i <= UW_LAST_PRESERVED; i++)
        hash = walk->regs[i] - code <= size ? hash_mix(hash, walk->regs[i]) : hash;
    return hash_mix(hash, walk->pc - code <= size ? walk->pc : 0) + walk->is_hooked;
}

/* What a call runs. Both are 0 if its slot holds no function, or cannot be read. */
struct callee {
    uint64_t value, prototype;
    uint64_t c_function; /* of a closure */
};

/* Calls and slots mostly lie in the page of the one before, which `pages` has. */
INLINED struct callee read_callee(const struct vm_layout *layout, uint64_t call, uint64_t pages[2],
                                  struct look *look)
{
    struct callee callee = {0};
    uint64_t slot =
        is_readable_near(&pages[0], call, layout->call.size) ? word_at(call + layout->call.function) : 0;
    if (SELDOM(!is_readable_near(&pages[1], slot, PUC_VALUE_SIZE))) {
        look->is_unsure = true;
        return callee;
    }
    uint8_t tag = byte_at(slot + PUC_VALUE_TAG);
    callee.value = (tag & PUC_TYPE_BITS) == PUC_FUNCTION ? word_at(slot) : 0;
    if (!callee.value || tag == PUC_LIGHT_C_FUNCTION)
        return callee;
    if (SELDOM(!is_readable(callee.value, layout->closure.c_function + 8U)))
        look->is_unsure = true;
    else if (byte_at(callee.value + layout->closure.kind) & layout->closure.is_c)
        callee.c_function = word_at(callee.value + layout->closure.c_function);
    else
        callee.prototype = word_at(callee.value + layout->closure.prototype);
    return callee;
}

/* coroutine.wrap makes a closure for each coroutine, which would else have all its sites anew. */
static bool wraps_coroutine(const struct vm_layout *layout, uint64_t closure)
{
    uint64_t tag = closure + layout->closure.c_function + 8 + PUC_VALUE_TAG; /* of its first upvalue */
    return is_readable(tag, 1) && (byte_at(tag) & PUC_TYPE_BITS) == layout->state.tag;
}

/* A Lua function is its prototype, and a C function its closure too, by which it may have its name. */
static void sketch_calls(struct vm_walk *walk, struct look *look)
{
    const struct vm_layout *layout = &walk->info.layout;
    const __typeof__(layout->call) at = layout->call;
    uint32_t told = at.is_c | at.is_fresh | at.is_hooked | at.is_finalizing;
    uint64_t hash = hash_mix(look->hash, walk->global), call = walk->call, pages[2] = {NO_PAGE, NO_PAGE};
    for (size_t depth = 0; call != walk->first_call && depth < VM_MAX_ENTRIES; depth++) {
        struct callee callee = read_callee(layout, call, pages, look);
        if (SELDOM(look->is_unsure))
            return;
        uint64_t place = callee.prototype ? word_at(call + at.pc) : callee.c_function;
        if (!depth && callee.prototype)
            place = sketch_running_pc(walk, callee.prototype, layout->state.pc ? 0 : place);
        if (callee.c_function && wraps_coroutine(layout, callee.value))
            callee.value = 0;
        uint32_t flags = int_at(call + at.flags);
        uint64_t kind = (uint64_t)(flags & told) << 1 | vm_any(flags & at.is_tail);
        uint64_t function = (callee.prototype ? callee.prototype : callee.value) + (kind << 47 | kind >> 17);
        hash = hash_mix(hash, function * 0xd6e8feb86659fd93ULL + place);
        call = at.previous ? word_at(call + at.previous) : call - at.size;
    }
    look->hash = hash;
    look->is_unsure |= call != walk->first_call;
}

void lua_sketch(struct lua_workspace *workspace, const struct channel_vm *vm, struct look *look)
{
    if (!turn_to(workspace, vm, look))
        return;
    /* Once a prototype of any site is freed, another may have its address. */
    look->hash = hash_mix(look->hash, RELAXED(watched_frees));
    visit_states(&workspace->walk, look, sketch_calls);
}

static void note_news(struct look *look, uint64_t key)
{
    if (!known_get(look->link, key)) {
        known_put(look->link, key, 1);
        look->has_news = true;
    }
}

/* Makes a prototype the walk's latest. Its identity takes most of a walk, and holds as long as it is there.
 */
static void identify(struct vm_walk *walk, uint64_t prototype, struct look *look)
{
    uint64_t key = hash_mix(prototype, RELAXED(watched_frees));
    struct watched_prototype *known = &((struct lua_workspace *)walk)->prototypes[key % KNOWN_PROTOTYPES];
    if (known->key == key) {
        walk->prototype = prototype;
        walk->code = known->code;
        walk->code_size = known->code_size;
        walk->identity = known->identity;
        return;
    }
    walk->prototype = 0;
    if (!vm_identify(walk, prototype))
        return;
    note_news(look, hash_mix(hash_mix(prototype, walk->identity.shape), walk->identity.names));
    if (block_watch(prototype))
        *known = (struct watched_prototype){key, walk->code, walk->code_size, walk->identity};
    else
        look->can_change = true;
}

static void walk_calls(struct vm_walk *walk, struct look *look)
{
    uint64_t pages[2] = {NO_PAGE, NO_PAGE};
    walk->is_top = walk->is_thorough = 1;
    for (int i = 0; walk->state && walk->count < VM_MAX_ENTRIES && i < VM_MAX_STEPS; i++) {
        struct callee callee = {0};
        if (walk->call != walk->first_call)
            callee = read_callee(&walk->info.layout, walk->call, pages, look);
        walk->entry.value = 0; /* so that it does not take the latest prototype for the last call's */
        if (callee.prototype)
            identify(walk, callee.prototype, look);
        else if (callee.value)
            note_news(look, hash_mix(0, callee.c_function ? callee.c_function : callee.value));
        vm_next_frame(walk);
    }
}

void lua_walk(struct lua_workspace *workspace, const struct channel_vm *vm, struct look *look)
{
    struct vm_walk *walk = &workspace->walk;
    if (!turn_to(workspace, vm, look))
        return;
    visit_states(walk, look, walk_calls);
    look_add_section(look, vm, walk->entries, walk->count * sizeof *walk->entries / 8);
}
