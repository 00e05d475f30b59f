/* CPython. */
#include <ctype.h>
#include <stdlib.h>

#include "runtime/python/chain.h"

struct workspace {
    struct py_reading walking, naming; /* a section lies in the first while the second reads more */
    struct py_chain chain;
};

static bool is_library(const char *name)
{
    return strncmp(name, "libpython", strlen("libpython")) == 0;
}

static void free_file(struct vm_file *file)
{
    natives_free(((struct py_build *)file)->natives);
    free(file);
}

static bool attach(struct vm *vm)
{
    memcpy(&vm->settings, &py_build_of(vm)->settings, sizeof(struct py_settings));
    vm->place.flags = VM_ALWAYS_WALKED;
    vm->place.interpreter_size = 0;
    return (vm->state = calloc(1, sizeof(struct py_codes)));
}

static void detach(struct vm *vm)
{
    py_codes_clear(vm->state);
    free(vm->state);
}

static struct vm_section walk(void *workspace, const struct vm_place *place,
                              const struct vm_settings *settings, const struct thread_view *thread)
{
    return py_walk_thread(&((struct workspace *)workspace)->walking, place, settings, thread);
}

static struct vm_section walk_late(void *workspace, struct vm *vm, const struct thread_view *thread,
                                   bool is_blocked)
{
    return py_walk_late(&((struct workspace *)workspace)->walking, vm, thread, is_blocked);
}

/* python3.11 or libpython3.13t.so.1.0, which hold nothing of a host's. */
static bool is_alone(const struct vm *vm)
{
    const char *name = vm->image->rules.object->name;
    name += is_library(name) ? strlen("lib") : 0;
    return strncmp(name, "python", 6) == 0 && (!name[6] || isdigit((unsigned char)name[6]));
}

/* Says once why there are no frames under some calls of the interpreter. */
static void note_absence(const struct py_chain *chain, const char *reason, struct weaving *weaving)
{
    size_t outermost = SIZE_MAX;
    bool is_innermost = true;
    for (size_t at = 0; at < chain->foreign && !chain->is_cut; at++) {
        if (chain->natives[at].role != ROLE_INTERPRETER)
            continue;
        if (!chain->is_running[at] && (reason || !is_innermost || !py_may_be_idle(at)))
            outermost = at;
        is_innermost = false;
    }
    if (outermost != SIZE_MAX)
        weave_add(weaving, outermost,
                  weave_note(weaving, reason         ? reason
                                      : chain->count ? "frames in flux"
                                                     : "no thread state"));
}

/* Adds what a native frame stands for, and returns what the VM is doing if the frame tells. */
static enum vm_state add_native(const struct py_chain *chain, size_t at, enum vm_state state,
                                struct weaving *weaving)
{
    struct native_function function = chain->natives[at];
    enum vm_state next = function.role == ROLE_COLLECTOR ? STATE_COLLECTOR
                         : function.role == ROLE_GIL     ? STATE_LOCKED_OUT
                                                         : state;
    const char *name = next == state             ? NULL
                       : next == STATE_COLLECTOR ? "[garbage collector]"
                                                 : "[waiting for the GIL]";
    if (function.role == ROLE_BUILT_IN && chain->has_functions) {
        name = function.name;
        next = state == STATE_INTERPRETED ? STATE_C : state;
    }
    if (name)
        weave_add(weaving, at + 1, weave_function(weaving, name, "", 0, 0));
    return next;
}

/* Goes from the root to the leaf. Returns what the VM is doing there. */
static enum vm_state pass_natives(const struct py_chain *chain, const struct vm *vm, struct weaving *weaving)
{
    enum vm_state state = STATE_INTERPRETED;
    bool hides_all = is_alone(vm), is_in_vm = false; /* what a host's file runs now is not the host's own */
    for (size_t at = weaving->native.count; at-- > 0;) {
        const struct image *image = weaving->native.frames[at].origin;
        enum native_role role = chain->natives[at].role;
        state = add_native(chain, at, chain->is_running[at] ? STATE_INTERPRETED : state, weaving);
        if (weave_is_in(weaving, at, vm))
            is_in_vm = hides_all || (role ? role != ROLE_BUILT_IN : is_in_vm);
        else /* the stubs of -X perf, and what the JIT makes */
            is_in_vm &= image && image->kind == IMAGE_GENERATED;
        if (is_in_vm && chain->has_functions)
            weave_hide(weaving, at);
        state = !is_in_vm && state == STATE_INTERPRETED ? STATE_C : state;
    }
    return state;
}

static void name(void *memory, struct vm *vm, struct vm_section section, struct weaving *weaving)
{
    struct workspace *workspace = memory;
    struct py_chain *chain = &workspace->chain;
    const char *misfit = py_chain_build(chain, &workspace->naming, vm, section, weaving);
    note_absence(chain, weaving->absence ? weaving->absence : misfit, weaving);
    for (size_t i = chain->count; i-- > 0;)
        weave_add(weaving, chain->links[i].under, chain->links[i].frame);
    weaving->labels.state = pass_natives(chain, vm, weaving);
    if (chain->is_compiled &&
        (weaving->labels.state == STATE_INTERPRETED || weaving->labels.state == STATE_C))
        weaving->labels.state = STATE_COMPILED;
    weaving->labels.instance = chain->instance;
    weaving->has_frames |= chain->has_functions;
}

static void introduce(const struct vm *vm, struct channel_vm *introduced)
{
    for (size_t i = 0; i < CHANNEL_FUNCTIONS; i++) {
        if (!py_build_of(vm)->functions[i])
            return;
        introduced->functions[i] = py_build_of(vm)->functions[i] + vm->bias;
    }
    introduced->walker = WALKER_PYTHON;
}

const struct runtime python_runtime = {
    .frame_kind = "python",
    .instance_label = "python_vm",
    .workspace_size = sizeof(struct workspace),
    .detect = py_detect,
    .is_library = is_library,
    .free_file = free_file,
    .attach = attach,
    .detach = detach,
    .walk = walk,
    .walk_late = walk_late,
    .name = name,
    .introduce = introduce,
};
