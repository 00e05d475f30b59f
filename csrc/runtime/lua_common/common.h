/* The functions of a struct runtime that are the same for both Luas. */
#pragma once

#include "runtime/lua_common/chain.h"

struct common_workspace {
    struct vm_memory memory;
    struct chain chain;
};

bool common_attach(struct vm *vm);
void common_detach(struct vm *vm);
struct vm_section common_walk(const struct dialect *dialect, void *workspace, const struct vm_place *place,
                              const struct vm_settings *settings, const struct thread_view *thread);
struct vm_section common_walk_late(void *workspace, struct vm *vm, const struct thread_view *thread,
                                   bool is_blocked);
/* The same as `name`, with what the section's entry of kind VM_NOTE is to say. */
void common_name_with(struct common_workspace *workspace, struct vm *vm, struct vm_section section,
                      const struct chain_note *note, struct weaving *weaving);
struct vm_memory *common_turn_to(struct common_workspace *workspace, const struct vm *vm);
void common_name(void *workspace, struct vm *vm, struct vm_section section, struct weaving *weaving);
