/* LuaJIT. */
#include "object/unwind/roots.h"
#include "runtime/luajit/allocator.h"
#include "runtime/luajit/build.h"
#include "runtime/luajit/compiled.h"
#include "runtime/luajit/details.h"
#include "runtime/luajit/heap.h"
#include "runtime/luajit/layouts.h"
#include "runtime/luajit/tail_calls.h"
#include "runtime/luajit/traces.h"

#define VM_IS_JIT 1
#include "runtime/lua_common/user_walk.h"

#include "bpf/runtime/luajit/walk.h"

#define CALLBACK_STUBS_SIZE (16 << 10) /* at most */

/* Whether the native walk has come to a true C frame first, and so has not gone astray in a trace. */
static bool has_sound_frames(struct vm_memory *memory, const struct thread_view *thread)
{
    const struct vm_info *info = &memory->walk.info;
    size_t at = 0;
    while (at < thread->count && thread->frames[at] - info->interpreter >= info->interpreter_size)
        at++;
    memory->stack = thread->stack;
    memory->walk.state = 0;
    return at < thread->count && vm_jit_is_c_frame(&memory->walk, thread->stack_pointers[at]);
}

static void walk_anyhow(struct vm_memory *memory, const struct thread_view *thread)
{
    struct thread_view view = *thread;
    view.count = has_sound_frames(memory, thread) ? view.count : 0;
    walk_thread(memory, &view);
}

const struct dialect luajit_dialect = {walk_anyhow,         vm_identify,         vm_read_closure,
                                       luajit_read_details, luajit_table_layout, luajit_bytecode,
                                       luajit_look_up,      tail_calls_check};

static struct vm_file *detect(struct file_search *search)
{
    struct vm_code found = {.dialect = &luajit_dialect};
    if (!vm_code_sign(search))
        return NULL;
    if (find_text(search, 'L', "uaJIT 2.1."))
        build_examine(search, &found);
    else if (find_text(search, 'L', "uaJIT 2.0."))
        found.file.problem = "LuaJIT 2.0 is not supported";
    else
        return NULL;
    return vm_code_new(search, found);
}

static bool is_library(const char *name)
{
    return strncmp(name, "libluajit", 9) == 0;
}

static bool attach(struct vm *vm)
{
    vm->place.flags = VM_WALKS_GENERATED_CODE;
    return common_attach(vm);
}

static void detach(struct vm *vm)
{
    traces_free(vm->state);
    common_detach(vm);
}

/* The innermost C frame at or above an address; 0 if there is none. */
static uint64_t next_c_frame(struct vm_section section, uint64_t address)
{
    const struct vm_entry *entries = (const struct vm_entry *)section.words;
    uint64_t found = 0;
    for (size_t i = 1; i < section.count * 8 / sizeof *entries; i++) {
        if (entries[i].kind == VM_COROUTINE && entries[i].body >= address &&
            (!found || entries[i].body < found))
            found = entries[i].body;
    }
    return found;
}

/* Generated code may be another compiler's, or another copy's, with native frames of its own below it. */
static bool is_in_own_trace(const struct vm *vm, struct vm_section section)
{
    const struct vm_entry *entries = (const struct vm_entry *)section.words;
    if (section.count * 8 < 2 * sizeof *entries || !(entries[0].flags & VM_IN_TRACE))
        return false;
    const struct modules *modules = cache_instance(vm, entries[1].value);
    return !modules || modules->instance;
}

/* The address that the innermost code is to return to, if it lies so far up the stack and a call has left it.
 */
static const struct mapping *find_caller_at(const struct vm *vm, const struct thread_view *thread,
                                            uint64_t depth, uint64_t *address)
{
    *address = thread->regs[UW_AUX];
    if (thread->frames[0] != thread->regs[UW_PC] ||
        (UW_CALL_PUSH && stack_copy_read(thread->stack, thread->regs[UW_SP] + depth, address)))
        return NULL;
    const struct mapping *mapping = process_mapping_at(vm->process, *address);
    if (!mapping || !mapping->image)
        return mapping;
    return mapping->image->kind == IMAGE_ELF &&
                   roots_follows_call(mapping->image->rules.object, *address - mapping->bias)
               ? mapping
               : NULL;
}

static bool return_to(const struct thread_view *thread, uint64_t address, uint64_t depth,
                      struct restart *restart)
{
    struct unwind_state *state = restart->state;
    restart->kept = 0;
    memcpy(state->regs, thread->regs, sizeof state->regs);
    if (depth) /* it has pushed the frame pointer */
        stack_copy_read(thread->stack, thread->regs[UW_SP], &state->regs[UW_FP]);
    state->regs[UW_PC] = address;
    state->regs[UW_SP] += depth + UW_CALL_PUSH;
    state->known = UW_BIT(UW_PC) | UW_BIT(UW_SP) | UW_BIT(UW_FP) | (UW_CALL_PUSH ? UW_BIT(UW_AUX) : 0);
    state->interrupted = state->guessed = 0;
    return true;
}

/* The interpreter's subroutines have no frames. It, a trace or the VM's C calls them. */
static bool leave_subroutine(const struct vm *vm, const struct thread_view *thread, struct restart *restart)
{
    uint64_t address;
    const struct mapping *caller = find_caller_at(vm, thread, 0, &address);
    return caller && (!caller->image || caller->image == vm->image) && return_to(thread, address, 0, restart);
}

/* C reaches a callback of the FFI through a few generated instructions, which load its number. */
static bool leave_callback_stub(const struct vm *vm, const struct thread_view *thread,
                                struct restart *restart)
{
    uint64_t address;
    const struct mapping *stubs = process_mapping_at(vm->process, thread->frames[0]);
    for (uint64_t depth = 0; stubs->end - stubs->start <= CALLBACK_STUBS_SIZE && depth <= UW_CALL_PUSH;
         depth += 8) {
        const struct mapping *caller = find_caller_at(vm, thread, depth, &address);
        if (caller && caller->image)
            return return_to(thread, address, depth, restart);
    }
    return false;
}

/*
 * Traces have no unwind rule, and the interpreter's is wrong in subroutines and on leaving a trace. But both
 * run on top of a C frame, and the VM knows where that is.
 */
static bool mend(const struct vm *vm, struct vm_section section, const struct thread_view *thread,
                 struct restart *restart)
{
    for (size_t i = 0; i < thread->count; i++) {
        const struct mapping *mapping = process_mapping_at(vm->process, thread->frames[i]);
        bool is_trace = mapping && !mapping->image && !mapping->is_regex;
        if (is_trace && i + 1 < thread->count && thread->frames[i + 1] == vm->place.interpreter) /* mended */
            continue;
        if (!is_trace && thread->frames[i] - vm->place.interpreter >= vm->place.interpreter_size)
            continue;
        if (is_trace && !is_in_own_trace(vm, section))
            return !i && leave_callback_stub(vm, thread, restart);
        uint64_t c_frame = next_c_frame(section, thread->stack_pointers[i]);
        if (!is_trace && c_frame == thread->stack_pointers[i])
            continue;
        if (!i && !is_trace && (UW_CALL_PUSH || c_frame) && leave_subroutine(vm, thread, restart))
            return true;
        if (!c_frame)
            return false;
        struct unwind_state *state = restart->state;
        restart->kept = i + is_trace;
        state->regs[UW_PC] = (is_trace ? vm->place.interpreter : thread->frames[i]) + 1;
        state->regs[UW_SP] = c_frame;
        state->regs[UW_FP] = c_frame + JIT_FRAME_RECORD;
        state->known = UW_BIT(UW_PC) | UW_BIT(UW_SP) | (UW_CALL_PUSH ? 0 : UW_BIT(UW_FP));
        state->interrupted = state->guessed = 0;
        return true;
    }
    return false;
}

static struct vm_section walk(void *workspace, const struct vm_place *place,
                              const struct vm_settings *settings, const struct thread_view *thread)
{
    return common_walk(&luajit_dialect, workspace, place, settings, thread);
}

const struct runtime luajit_runtime = {
    .frame_kind = "lua",
    .instance_label = "lua_vm",
    .unit_label = "trace",
    .workspace_size = sizeof(struct compiled_workspace),
    .detect = detect,
    .is_library = is_library,
    .free_file = vm_code_free,
    .attach = attach,
    .detach = detach,
    .walk = walk,
    .walk_late = common_walk_late,
    .mend = mend,
    .name = compiled_name,
    .heaps = &luajit_heaps,
    .allocator = "lj_alloc_f",
    .find_allocator = luajit_find_allocator,
};
