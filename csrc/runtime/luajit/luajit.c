/* LuaJIT. */
#include <elf.h>

#include "object/elf/fde.h"
#include "runtime/lua_common/common.h"
#include "runtime/luajit/details.h"
#include "runtime/luajit/layouts.h"

#define VM_IS_JIT 1
#include "runtime/lua_common/user_walk.h"

#include "bpf/runtime/luajit/walk.h"

#define SMALLEST_INTERPRETER (8 << 10)
#define FRAME_RECORD (JIT_C_FRAME_SIZE - 16) /* on arm64 it ends a C frame */

static const struct dialect dialect = {walk_thread,         vm_identify,         vm_read_closure,
                                       luajit_read_details, luajit_table_layout, luajit_bytecode};

/* It is written in assembly, with one unwind rule from its first byte to its last. */
static struct code_range find_interpreter(const struct elf_section *code)
{
    static const uint8_t x86[] = {0x86, 0x02, 0x83, 0x03, 0x8f, 0x04, 0x8e, 0x05},
                         arm64[] = {0x9e, 0x01, 0x9d, 0x02};
    struct object *object = code->file->object;
    bool is_arm = object->machine == EM_AARCH64;
    for (uint64_t at = 0; at < code->size; at += SMALLEST_INTERPRETER) {
        struct fde fde;
        if (!fde_find(object, code->address + at, &fde))
            continue;
        size_t size = (size_t)(fde.program.end - fde.program.at);
        bool found = fde.end - fde.start >= SMALLEST_INTERPRETER && size >= 10 &&
                     (is_arm ? memmem(fde.program.at, 7, arm64, sizeof arm64) && fde.program.at[0] >> 6 != 1
                             : memcmp(fde.program.at + 2, x86, sizeof x86) == 0);
        struct code_range range = {fde.start, fde.end - fde.start};
        fde_free(&fde);
        if (found)
            return range;
    }
    return (struct code_range){0, 0};
}

static struct vm_file *detect(struct file_search *search)
{
    if (!vm_code_sign(search))
        return NULL;
    if (find_text(search, 'L', "uaJIT 2.1."))
        return vm_code_new(search, (struct vm_code){{.interpreter = find_interpreter(search->code)},
                                                    &dialect,
                                                    .layout = luajit_layout()});
    if (find_text(search, 'L', "uaJIT 2.0."))
        return vm_code_new(search, (struct vm_code){.file.problem = "LuaJIT 2.0 is not supported"});
    return NULL;
}

static bool attach(struct vm *vm)
{
    vm->place.flags = VM_WALKS_GENERATED_CODE;
    return common_attach(vm);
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

/*
 * Traces have no unwind rule, and the interpreter's is wrong in subroutines and on leaving a trace. But both
 * run on top of a C frame, and the VM knows where that is.
 */
static bool mend(const struct vm *vm, struct vm_section section, const struct thread_view *thread,
                 struct restart *restart)
{
    for (size_t i = 0; i < thread->count; i++) {
        const struct mapping *mapping = process_mapping_at(vm->process, thread->frames[i]);
        bool is_trace = mapping && !mapping->image;
        if (!is_trace && thread->frames[i] - vm->place.interpreter >= vm->place.interpreter_size)
            continue;
        if (is_trace && !is_in_own_trace(vm, section))
            return false;
        uint64_t c_frame = next_c_frame(section, thread->stack_pointers[i]);
        if (!c_frame)
            return false;
        if (!is_trace && c_frame == thread->stack_pointers[i])
            continue;
        struct unwind_state *state = restart->state;
        restart->kept = i + is_trace;
        state->regs[UW_PC] = (is_trace ? vm->place.interpreter : thread->frames[i]) + 1;
        state->regs[UW_SP] = c_frame;
        state->regs[UW_FP] = c_frame + FRAME_RECORD;
        state->known = UW_BIT(UW_PC) | UW_BIT(UW_SP) | (UW_CALL_PUSH ? 0 : UW_BIT(UW_FP));
        state->interrupted = state->guessed = 0;
        return true;
    }
    return false;
}

/* Whether the native walk has come to a true C frame first, and so has not gone astray in a trace. */
static bool has_sound_frames(const struct vm_place *place, const struct thread_view *thread)
{
    size_t at = 0;
    while (at < thread->count && thread->frames[at] - place->interpreter >= place->interpreter_size)
        at++;
    uint64_t sp = at < thread->count ? thread->stack_pointers[at] : 0, state = 0, c_frame = 0;
    return sp && reader_read(thread->reader, sp + JIT_SAVED_STATE, &state, 8) == 8 &&
           reader_read(thread->reader, state + luajit_layout()->state.anchor, &c_frame, 8) == 8 &&
           JIT_C_FRAME(c_frame) == sp;
}

static struct vm_section walk(void *workspace, const struct vm_place *place,
                              const struct vm_settings *settings, const struct thread_view *thread)
{
    struct thread_view view = *thread;
    view.count = has_sound_frames(place, thread) ? view.count : 0;
    return common_walk(&dialect, workspace, place, settings, &view);
}

const struct runtime luajit_runtime = {
    .frame_kind = "lua",
    .instance_label = "lua_vm",
    .unit_label = "trace",
    .workspace_size = sizeof(struct common_workspace),
    .detect = detect,
    .free_file = vm_code_free,
    .attach = attach,
    .detach = common_detach,
    .walk = walk,
    .walk_late = common_walk_late,
    .mend = mend,
    .name = common_name,
};
