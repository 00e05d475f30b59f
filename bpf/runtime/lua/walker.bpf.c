/* The walker of PUC-Rio Lua. */
#define VM_IS_JIT 0
#include "bpf/runtime/lua_common/program.h"

#include "bpf/runtime/lua/walk.h"

static __always_inline void walk_vm(struct scratch *work, __u32 vm, const struct vm_settings *settings)
{
    finish_walk(work, vm, start_walk(work, vm, settings));
}
