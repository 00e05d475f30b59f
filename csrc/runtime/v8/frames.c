#include "runtime/v8/frames.h"

struct pass {
    const struct v8_naming *naming;
    struct weaving *weaving;
    struct vm *vm;
    struct v8_leaf leaf;
    enum vm_state state;
    size_t last_in_flux; /* the latest frame that had no entry; one note serves a run of them */
};

static bool is_generated(const struct weaving *weaving, size_t at)
{
    const struct image *image = weaving->native.frames[at].origin;
    return image && image->kind == IMAGE_GENERATED;
}

/* V8 may map its builtins a second time, near its generated code. */
static bool is_own(const struct pass *pass, size_t at)
{
    return pass->weaving->native.frames[at].origin == pass->vm->image;
}

static bool is_builtin(const struct pass *pass, size_t at)
{
    return is_own(pass, at) && v8_is_builtin(v8_build_of(pass->vm), pass->vm->image->rules.object,
                                             pass->weaving->native.frames[at].address);
}

/* The index of an entry's native frame; else the count. `below` is that of the entry before it. */
static size_t find_frame(const struct native_stack *native, const struct v8_entry *entry, size_t below)
{
    if (entry->frame != V8_NO_FRAME)
        return entry->frame < native->count ? entry->frame : native->count;
    for (size_t i = below > native->first_pointer ? below : native->first_pointer;
         native->stack_pointers && i + 1 < native->count; i++) {
        if ((uint32_t)(native->stack_pointers[i + 1] - 16) == entry->fp)
            return i;
    }
    return native->count;
}

static void add_optimized(struct pass *pass, size_t under, const struct v8_place *place)
{
    for (size_t i = place->count; i-- > 0;)
        weave_add(pass->weaving, under, place->frames[i]);
    if (!place->count) {
        weave_add(pass->weaving, under, place->function->frame);
        weave_add(pass->weaving, under, weave_note(pass->weaving, "inlined functions could not be read"));
    }
    pass->state = STATE_COMPILED;
}

static bool is_code_of(const struct v8_place *place, const struct v8_function *function)
{
    return place->kind == V8_OPTIMIZED && function && place->function->number == function->number;
}

/* Where a leaf that has no frame was called from, if that is generated code. */
static const struct v8_place *find_call(const struct pass *pass, const struct v8_function *function)
{
    const struct mapping *mapping = process_mapping_at(pass->vm->process, pass->leaf.top);
    return mapping && !mapping->image
               ? v8_code_place(pass->naming, pass->leaf.top, true, pass->leaf.top_print, function)
               : NULL;
}

/* `own` is the code at the frame's pc, if that is generated. */
static void add_function(struct pass *pass, size_t at, const struct v8_entry *entry,
                         struct v8_function *function, const struct v8_place *own)
{
    struct weaving *weaving = pass->weaving;
    const struct v8_place *caller =
        !at && function && !(own && is_code_of(own, function)) ? find_call(pass, function) : NULL;
    if (caller && is_code_of(caller, function)) {
        add_optimized(pass, at + 1, caller);
    } else if (own && is_code_of(own, function)) {
        add_optimized(pass, at + 1, own);
    } else if (!function) {
        weave_add(weaving, at + 1,
                  entry->flags & V8_UNCONFIRMED ? weave_note(weaving, "had moved on")
                                                : weave_unread(weaving, pass->naming->reader->error));
    } else if (!function->is_glue) {
        const struct v8_place *baseline = own && own->offset ? own : caller;
        uint32_t offset = !entry->offset ? (baseline ? baseline->offset : 0)
                          : at           ? entry->offset
                                         : pass->leaf.offset;
        weave_add(weaving, at + 1,
                  v8_function_frame(function, offset && function->script
                                                  ? v8_function_place(pass->naming, function, offset)
                                                  : -1));
        pass->state = !function->script ? STATE_C : entry->offset ? STATE_INTERPRETED : STATE_COMPILED;
    }
    weaving->has_frames |= function != NULL;
}

static void name_frame(struct pass *pass, size_t at, const struct v8_entry *entry)
{
    struct weaving *weaving = pass->weaving;
    struct v8_function *function =
        entry ? v8_functions_get(pass->naming, entry->shared, entry->identity) : NULL;
    if (entry && entry->flags & V8_UNCONFIRMED && function && function->script)
        function = NULL;
    const struct v8_place *own = NULL;
    if (is_generated(weaving, at)) {
        uint64_t pc = weaving->native.addresses[at] + (at > 0);
        uint16_t print = !at     ? pass->leaf.print
                         : entry ? entry->print
                                 : v8_code_print(pass->naming->reader, pc);
        own = v8_code_place(pass->naming, pc, at > 0, print, function);
    }
    /* Optimized code knows its function. It is not the frame's while it has yet to make its own frame. */
    bool is_apart =
        own && own->kind == V8_OPTIMIZED && !is_code_of(own, function) && (!at || (entry && !function));
    if (entry && (function || !is_apart))
        add_function(pass, at, entry, function, own);
    if (is_apart)
        add_optimized(pass, at + 1, own);
    else if (own && own->kind == V8_PATTERN)
        weave_add(weaving, at + 1, weave_function(weaving, "[regular expression]", "", 0, 0));
    else if (own && own->kind != V8_NO_CODE && own->kind != V8_OTHER_CODE && !entry && at &&
             pass->last_in_flux != at + 1)
        weave_add(weaving, at + 1, weave_note(weaving, "frames in flux"));
    pass->last_in_flux = entry ? 0 : at;
    if (own && (entry || own->kind != V8_NO_CODE))
        weave_replace(weaving, at);
    else if (!own)
        weave_hide(weaving, at);
}

static void note_absence(struct pass *pass)
{
    struct weaving *weaving = pass->weaving;
    for (size_t at = weaving->native.count; at-- > 0;) {
        if (is_builtin(pass, at) && at + 1 < weaving->native.count) {
            weave_add(weaving, at + 1, weave_note(weaving, weaving->absence));
            return;
        }
    }
}

void v8_name_frames(const struct v8_naming *naming, struct vm *vm, struct vm_section section)
{
    struct weaving *weaving = naming->weaving;
    const struct native_stack *native = &weaving->native;
    struct pass pass = {naming, weaving, vm, {0}, STATE_NONE, 0};
    if (section.count < V8_LEAF_WORDS) {
        if (weaving->absence)
            note_absence(&pass);
        return;
    }
    memcpy(&pass.leaf, section.words, sizeof pass.leaf);
    const struct v8_entry *entries = (const void *)(section.words + V8_LEAF_WORDS),
                          *by_frame[MAX_USER_FRAMES + 1];
    size_t count = (section.count - V8_LEAF_WORDS) / V8_ENTRY_WORDS, cut = native->count;
    memset(by_frame, 0, (native->count + 1) * sizeof(void *));
    for (size_t i = 0, below = 0; i < count; i++) {
        size_t at = find_frame(native, &entries[i], below);
        by_frame[at] = &entries[i];
        below = at < native->count ? at : below;
        cut = entries[i].flags & V8_TOO_DEEP ? below + 1 : cut;
    }
    for (size_t at = native->count; at-- > 0;) {
        bool is_vms = is_generated(weaving, at) || is_builtin(&pass, at);
        if (is_vms && at >= cut) {
            weave_replace(weaving, at);
        } else if (is_vms) {
            if (at + 1 == cut && cut < native->count)
                weave_add(weaving, at + 1, weave_note(weaving, "too deep"));
            name_frame(&pass, at, by_frame[at]);
        } else if (is_own(&pass, at) && pass.state != STATE_COLLECTOR && pass.state &&
                   v8_is_collector(v8_build_of(vm), vm->image->rules.object, native->frames[at].address)) {
            weave_add(weaving, at + 1, weave_function(weaving, "[garbage collector]", "", 0, 0));
            pass.state = STATE_COLLECTOR;
        } else if (pass.state && pass.state != STATE_COLLECTOR) {
            pass.state = STATE_C;
        }
    }
    weaving->labels.state = pass.state;
    weaving->labels.instance = pass.state != STATE_NONE;
}
