/* V8, as node has it. */
#include <stdlib.h>

#include "preload/channel.h"
#include "runtime/v8/frames.h"

#define MAX_BYTES (64 << 20)

static bool is_library(const char *name)
{
    return strncmp(name, "libnode", strlen("libnode")) == 0;
}

static void free_file(struct vm_file *file)
{
    table_clear(&((struct v8_build *)file)->has_rules);
    free(file);
}

static bool attach(struct vm *vm)
{
    memcpy(&vm->settings, &v8_build_of(vm)->layout, sizeof(struct v8_layout));
    vm->place.flags = VM_ALWAYS_WALKED;
    vm->image->rules.has_framed_body = true; /* the builtins */
    return (vm->state = calloc(1, sizeof(struct v8_vm)));
}

static void forget(struct v8_vm *own)
{
    v8_code_clear(own);
    v8_functions_clear(own);
    own->bytes = 0;
}

static void detach(struct vm *vm)
{
    forget(vm->state);
    free(vm->state);
}

static struct vm_section walk(void *workspace, const struct vm_place *place,
                              const struct vm_settings *settings, const struct thread_view *thread)
{
    return v8_walk_thread(workspace, place, settings, thread);
}

/* Another closure may be where the sampled one was. Bytecode moves far less often, and a frame has that too.
 */
static struct vm_section walk_late(void *workspace, struct vm *vm, const struct thread_view *thread,
                                   bool is_blocked)
{
    struct v8_reader *reader = workspace;
    struct vm_section section = v8_walk_thread(reader, &vm->place, &vm->settings, thread);
    (void)is_blocked;
    v8_turn_to(reader, vm);
    for (size_t i = 0; i < reader->walk.count; i++) {
        struct v8_entry *entry = &reader->walk.entries[i];
        uint64_t fp = thread->stack_pointers[entry->frame + 1] - 16, bytecode = 0;
        stack_copy_read(thread->stack, fp + (uint64_t)(int64_t)reader->constants->bytecode_slot, &bytecode);
        if (!bytecode || bytecode != v8_bytecode(reader, entry->shared))
            entry->flags |= V8_UNCONFIRMED;
    }
    return section;
}

static void name(void *workspace, struct vm *vm, struct vm_section section, struct weaving *weaving)
{
    struct v8_vm *own = vm->state;
    if (own->bytes > MAX_BYTES)
        forget(own);
    v8_turn_to(workspace, vm);
    const struct v8_sizes *sizes = v8_sizes_of(v8_build_of(vm), vm->image->rules.object);
    v8_name_frames(&(struct v8_naming){own, workspace, weaving, sizes}, vm, section);
}

/* It has no walker there, but only a stack with generated code or builtins needs one. */
static void introduce(const struct vm *vm, struct channel_vm *introduced)
{
    (void)vm;
    introduced->place.flags = 0;
}

const struct runtime v8_runtime = {
    .frame_kind = "javascript",
    .workspace_size = sizeof(struct v8_reader),
    .detect = v8_detect,
    .is_library = is_library,
    .free_file = free_file,
    .attach = attach,
    .detach = detach,
    .walk = walk,
    .walk_late = walk_late,
    .name = name,
    .introduce = introduce,
};
