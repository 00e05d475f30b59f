#include "sampler/lua_frames.h"

#include "runtime/late.h"

/* How far above LuaJIT's C frame its frame pointer is, on arm64. */
#define JIT_FRAME_RECORD 192

/* Walks again from frame `kept` on, which is LuaJIT's interpreter with its C frame at `sp`. */
static void walk_from(struct drain *drain, struct process *process, struct raw_sample *sample, size_t kept,
                      uint64_t address, uint64_t sp)
{
    struct unwind_state *state = &sample->state;
    state->regs[UW_PC] = address + 1;
    state->regs[UW_SP] = sp;
    state->regs[UW_FP] = sp + JIT_FRAME_RECORD;
    state->known = UW_BIT(UW_PC) | UW_BIT(UW_SP) | (UW_CALL_PUSH ? 0 : UW_BIT(UW_FP));
    state->interrupted = state->guessed = 0;
    sample->head.user_count = (__u16)kept;
    walker_finish(&drain->walker, process, sample);
}

/*
 * LuaJIT's traces have no unwind rule, and its interpreter's is wrong in subroutines and on leaving a trace.
 * But both run on top of a C frame, and the VM knows where that is. Frames before `first` were walked in the
 * kernel.
 */
static void mend_walk(struct drain *drain, struct process *process, struct raw_sample *sample, size_t first)
{
    const struct vm_entry *entries = (const struct vm_entry *)sample->runtime;
    struct vm_info info = runtime_info(process);
    if (info.layout.version != VM_LUAJIT || sample->head.runtime_count * 8UL < 2 * sizeof *entries)
        return;
    uint64_t c_frame = entries[1].body;
    for (size_t i = first; i < sample->head.user_count && drain->walker.stack_pointers[i] < c_frame; i++) {
        const struct mapping *mapping = process_mapping_at(process, sample->user[i]);
        if (sample->user[i] - info.interpreter < info.interpreter_size) {
            walk_from(drain, process, sample, i, sample->user[i], c_frame);
            return;
        }
        if (mapping && !mapping->image) {
            walk_from(drain, process, sample, i + 1, info.interpreter, c_frame);
            return;
        }
    }
}

void lua_frames_finish_walk(struct drain *drain, struct process *process, struct raw_sample *sample)
{
    struct sample_record *head = &sample->head;
    struct unwind_state first = sample->state;
    size_t walked = head->user_count;
    walker_finish(&drain->walker, process, sample);
    if (!drain->runtime.mode)
        return;
    if (runtime_notice(process, sample->user, head->user_count)) {
        head->runtime_count = 0; /* they are of the VM that it had before */
        if (drain->found_lua)
            drain->found_lua(drain->context, process);
    }
    /* By now another function may have the sampled one's address, so ticks wait for BPF, which is exact. */
    bool is_soon_exact = drain->options->use_bpf && head->source == SOURCE_EVENT;
    if (process->runtime && !head->runtime_count && !walked && !is_soon_exact) {
        struct walked_stack native = {first.regs, &sample->stack, sample->user, drain->walker.stack_pointers,
                                      head->user_count};
        size_t count = late_read(&drain->runtime, process, &native, head->source == SOURCE_BLOCKED);
        sample->runtime = (const __u64 *)drain->runtime.memory.walk.entries;
        head->runtime_count = (__u16)(count * sizeof(struct vm_entry) / 8);
        sample->is_read_late = true;
    }
    mend_walk(drain, process, sample, walked);
}
