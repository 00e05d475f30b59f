/* The walker of PUC-Rio Lua. */
#define VM_IS_JIT 0
#include "bpf/runtime/lua/recall.h"

#include "bpf/runtime/lua/walk.h"

static __always_inline void walk_vm(struct scratch *work, __u32 vm, const struct vm_settings *settings)
{
    struct vm_walk *walk = start_walk(work, vm, settings);
    if (!walk || !add_windows(work, vm, walk))
        return;
    if (work->record.status != STATUS_COMPLETE || work->info.vm_count > 1)
        walk->shape = 0;
    if (!walk_by_recall(walk)) {
        search_and_walk(walk);
        note_finding(walk);
    }
    end_walk(work, vm, walk);
}
