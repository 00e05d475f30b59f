#include "runtime/lua_common/common.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/lua_common/late.h"
#include "runtime/lua_common/place.h"

bool common_attach(struct vm *vm)
{
    struct vm_layout layout = vm_code_of(vm)->layout;
    layout.tells_coroutines = vm->process->pid == getpid();
    memcpy(&vm->settings, &layout, sizeof layout);
    return (vm->state = calloc(1, sizeof(struct vm_cache)));
}

void common_detach(struct vm *vm)
{
    cache_free(vm->state);
}

struct vm_section common_walk(const struct dialect *dialect, void *workspace, const struct vm_place *place,
                              const struct vm_settings *settings, const struct thread_view *thread)
{
    struct vm_memory *memory = &((struct common_workspace *)workspace)->memory;
    vm_memory_use(memory, dialect, thread->reader, place, settings);
    dialect->walk(memory, thread);
    return vm_memory_section(memory);
}

struct vm_memory *common_turn_to(struct common_workspace *workspace, const struct vm *vm)
{
    vm_memory_use(&workspace->memory, vm_code_of(vm)->dialect, &vm->process->reader, &vm->place,
                  &vm->settings);
    return &workspace->memory;
}

struct vm_section common_walk_late(void *workspace, struct vm *vm, const struct thread_view *thread,
                                   bool is_blocked)
{
    struct vm_memory *memory = common_turn_to(workspace, vm);
    struct vm_section section = late_read(memory, vm, thread, is_blocked);
    memory->walk.entries[0].flags |= memory->error == EPERM ? VM_FORBIDDEN : 0;
    memory->walk.entries[0].flags |= is_blocked ? 0 : VM_READ_LATE;
    return section;
}

static const char *why_absent(struct vm_section section, const struct weaving *weaving)
{
    if (weaving->absence)
        return weaving->absence;
    const struct vm_entry *header = (const struct vm_entry *)section.words;
    if (section.count * 8 < sizeof *header)
        return "no state with a known layout";
    if (!weaving->is_late)
        return header->flags & VM_CROWDED ? "too deep" : "no state with a known layout";
    return header->flags & VM_FORBIDDEN ? "no permission to read frames" : "had moved on";
}

void common_name_with(struct common_workspace *workspace, struct vm *vm, struct vm_section section,
                      const struct chain_note *note, struct weaving *weaving)
{
    struct chain *chain = &workspace->chain;
    chain->note = note;
    chain_build(chain, common_turn_to(workspace, vm), vm, section, weaving);
    place_chain(chain, vm, why_absent(section, weaving), weaving);
    weaving->labels.instance = chain->count ? chain->instance : 0;
    weaving->can_change |= chain->can_change;
}

void common_name(void *workspace, struct vm *vm, struct vm_section section, struct weaving *weaving)
{
    common_name_with(workspace, vm, section, &(struct chain_note){0}, weaving);
}
