#include "runtime/python/chain.h"

struct pairing {
    struct py_chain *chain;
    struct weaving *weaving;
    size_t placed; /* the links that have their native frame */
    size_t next;   /* the first native frame that can run the others */
    uint32_t instance;
    bool has_guessed;
};

/* The first from an index on; else the count. */
static size_t next_interpreter(const struct pairing *pairing, size_t at)
{
    size_t count = pairing->weaving->native.count;
    while (at < count && pairing->chain->natives[at].role != ROLE_INTERPRETER)
        at++;
    return at < count ? at : count;
}

static void find_roles(struct py_chain *chain, struct vm *vm, const struct weaving *weaving)
{
    bool has_interpreter = false;
    chain->foreign = weaving->native.count;
    for (size_t i = 0; i < weaving->native.count; i++) {
        const struct store_frame *frame = &weaving->native.frames[i];
        const struct image *image = frame->origin;
        bool is_own = weave_is_in(weaving, i, vm);
        chain->natives[i] =
            is_own ? natives_find(vm, frame->address) : (struct native_function){ROLE_NONE, NULL};
        has_interpreter |= chain->natives[i].role == ROLE_INTERPRETER;
        if (has_interpreter && !is_own && i < chain->foreign && image && image->kind == IMAGE_ELF &&
            strncmp(image->rules.object->name, "_greenlet", strlen("_greenlet")) == 0)
            chain->foreign = i;
    }
    memset(chain->is_running, 0, weaving->native.count + 1);
}

/* The index of the native frame that holds an anchor; else the count. */
static size_t find_anchor(const struct native_stack *native, const struct py_item *anchor)
{
    if (anchor->place)
        return anchor->place <= native->count ? anchor->place - 1 : native->count;
    for (size_t i = native->first_pointer; native->stack_pointers && i + 1 < native->count; i++) {
        uint64_t sp = native->stack_pointers[i], size = native->stack_pointers[i + 1] - sp;
        if (anchor->entry.address - sp < size && size <= PY_LARGEST_NATIVE_FRAME)
            return i;
    }
    return native->count;
}

/* Puts the latest links under a native frame, or if that is not known under the next call of the interpreter.
 */
static void end_call(struct pairing *pairing, size_t under)
{
    struct py_chain *chain = pairing->chain;
    if (under == pairing->weaving->native.count) {
        under = next_interpreter(pairing, pairing->next);
        pairing->has_guessed = true;
    }
    if (pairing->placed < chain->count && (!chain->instance || under < chain->innermost)) {
        chain->instance = pairing->instance;
        chain->innermost = under;
    }
    while (pairing->placed < chain->count)
        chain->links[pairing->placed++].under = under;
    chain->is_running[under] = true;
    pairing->next = under + 1;
}

static void add_link(struct py_chain *chain, struct store_frame frame)
{
    if (frame.origin && chain->count < ARRAY_LENGTH(chain->links))
        chain->links[chain->count++].frame = frame;
}

static void add_frame(struct pairing *pairing, struct py_reading *reading, struct vm *vm,
                      struct py_item *item)
{
    const struct py_code *code = py_codes_get(vm, reading, item, pairing->weaving);
    struct store_frame frame = code ? code->frame : weave_unread(pairing->weaving, reading->error);
    if (code && item->place)
        frame.address = py_lines_find(&code->lines, item->place - 1);
    pairing->weaving->can_change |= !code;
    pairing->chain->has_functions |= code && frame.origin;
    add_link(pairing->chain, frame);
}

/* With no anchors, only the counts tell whether the innermost call has its frame yet. Returns their
 * difference. */
static ptrdiff_t count_spare_calls(const struct pairing *pairing, struct vm_section section)
{
    struct py_item item;
    ptrdiff_t spare = 0;
    for (size_t at = 0; (at = next_interpreter(pairing, at)) < pairing->chain->foreign; at++)
        spare++;
    for (size_t at = PY_FIRST_ENTRY; py_next_item(section, &at, &item);)
        spare -= item.kind == PY_FRAME;
    return spare;
}

static void pair(struct pairing *pairing, struct py_reading *reading, struct vm *vm,
                 struct vm_section section)
{
    static const char *const reasons[PY_KIND_BITS + 1] = {
        [PY_BROKEN] = "frames in flux", [PY_TOO_DEEP] = "too deep"};
    const struct native_stack *native = &pairing->weaving->native;
    bool has_anchors = py_build_of(vm)->settings.layout.family != PY_ONE_FRAME_A_CALL;
    struct py_item item;
    for (size_t at = PY_FIRST_ENTRY; py_next_item(section, &at, &item);) {
        if (item.kind == PY_STATE) {
            pairing->instance = (uint32_t)(item.entry.address % UINT16_MAX) + 1;
        } else if (item.kind == PY_ANCHOR) {
            end_call(pairing, find_anchor(native, &item));
        } else if (reasons[item.kind]) {
            add_link(pairing->chain, weave_note(pairing->weaving, reasons[item.kind]));
            pairing->chain->is_cut = true;
            end_call(pairing, native->count);
        } else if (item.kind == PY_FRAME) {
            add_frame(pairing, reading, vm, &item);
            if (!has_anchors)
                end_call(pairing, next_interpreter(pairing, pairing->next));
        }
    }
    if (pairing->placed < pairing->chain->count)
        end_call(pairing, native->count);
}

/* From 3.13 on the VM may compile code, which does not keep its frame's instruction up to date. */
static bool is_compiled(const struct py_chain *chain, const struct vm *vm, const struct native_stack *native)
{
    const struct py_layout *layout = &py_build_of(vm)->settings.layout;
    const struct image *callee =
        chain->count && chain->links[0].under ? native->frames[chain->links[0].under - 1].origin : NULL;
    return layout->family == PY_SHIMS && !layout->state.c_frame && callee && callee->kind == IMAGE_GENERATED;
}

const char *py_chain_build(struct py_chain *chain, struct py_reading *reading, struct vm *vm,
                           struct vm_section section, struct weaving *weaving)
{
    struct pairing pairing = {.chain = chain, .weaving = weaving};
    uint64_t flags = section.count ? section.words[0] : 0;
    chain->count = chain->instance = chain->is_cut = chain->has_functions = 0;
    find_roles(chain, vm, weaving);
    size_t first = next_interpreter(&pairing, 0);
    bool is_counted = py_build_of(vm)->settings.layout.family == PY_ONE_FRAME_A_CALL &&
                      (weaving->native.is_complete || chain->foreign < weaving->native.count);
    ptrdiff_t spare = is_counted ? count_spare_calls(&pairing, section) : 0;
    pairing.next = spare == 1 && py_may_be_idle(first) ? first + 1 : 0;
    py_codes_trim(vm->state);
    pair(&pairing, reading, vm, section);
    if ((chain->is_compiled = is_compiled(chain, vm, &weaving->native)))
        chain->links[0].frame.address = 0;
    const char *misfit = NULL;
    if (flags & PY_FORBIDDEN)
        misfit = "no permission to read frames";
    else if (flags & PY_READ_LATE && (spare || pairing.has_guessed || !chain->is_running[first]))
        misfit = "had moved on";
    else if (spare < 0 && chain->foreign == weaving->native.count && first < chain->foreign)
        misfit = "thread state of another thread";
    if (misfit) {
        chain->count = chain->instance = chain->is_cut = chain->has_functions = 0;
        memset(chain->is_running, 0, weaving->native.count + 1);
    } else if (flags & PY_READ_LATE && chain->count) {
        add_link(chain, weave_note(weaving, "read after the sample"));
        end_call(&pairing, pairing.next - 1);
    }
    return misfit;
}
