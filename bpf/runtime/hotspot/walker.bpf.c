/* The walker of HotSpot. */
#include "bpf/runtime/walker.h"

#define HS_FUNCTION GLOBAL
#define hs_read(walk, into, size, address) bpf_probe_read_user(into, size, (void *)(address))
#define hs_read_stack(walk, into, size, address) window_read(&(walk)->window, into, size, address)
#include "bpf/runtime/hotspot/walk.h"

#define MOST_TURNS 10 /* each takes two of the 33 tail calls that the kernel allows */

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct hs_walk));
} workspaces SEC(".maps");

struct turn {
    struct scratch *work;
    struct hs_walk *walk;
};

static long step(__u32 index __attribute__((unused)), struct turn *turn)
{
    struct scratch *work = turn->work;
    __u64 sp = turn->walk->frame.sp;
    int outcome = work->record.user_count < settings.depth ? hs_step(turn->walk) : HS_FULL;
    if (outcome == HS_STEPPED || outcome == HS_LOST) {
        work->vms.stack_pointers[work->record.user_count & (MAX_USER_FRAMES - 1)] = sp;
        work->record.user_count += push_word(work, turn->walk->address);
    }
    if (outcome == HS_SEEKING || outcome == HS_STEPPED)
        return 0;
    work->record.status = outcome == HS_LEFT   ? STATUS_WALKING
                          : outcome == HS_FULL ? STATUS_TRUNCATED
                                               : STATUS_JIT_CODE;
    return 1;
}

/* Returns 1 if the native walk is to go on. */
GLOBAL int walk_generated(struct scratch *work, struct hs_walk *walk)
{
    if (!work || !walk)
        return 0;
    walk->depth = work->record.user_count;
    hs_begin(walk, &work->state);
    if (!hs_is_generated(walk, walk->frame.pc))
        return 0;
    work->record.status = STATUS_JIT_CODE;
    bpf_loop(HS_MAX_STEPS, step, &(struct turn){work, walk}, 0);
    if (work->record.status != STATUS_WALKING)
        return 0;
    work->state.regs[UW_FP] = walk->frame.fp;
    walk_on_from(work, walk->frame.pc, walk->frame.sp, UW_BIT(UW_FP));
    return 1;
}

static __always_inline void walk_vm(struct scratch *work, __u32 vm, const struct vm_settings *given)
{
    __u32 index = work->index;
    struct hs_walk *walk = bpf_map_lookup_elem(&workspaces, &index);
    if (!walk)
        return;
    if (!work->vms.times_walked_on) {
        walk->layout = *(const struct hs_layout *)given;
        walk->base = work->info.vms[vm].interpreter;
        walk->number = (__u64)work->record.process.pid << 32 | work->info.vms[vm].number;
        walk->now = walk->read_at = work->record.time;
        walk->count = walk->window.address = 0;
        walk->is_still = 1;
    }
    /* What is left undone, user space does from a copy of the stack. */
    if (walk->layout.heaps && work->record.status == STATUS_WALKING &&
        work->vms.times_walked_on < MOST_TURNS && walk_generated(work, walk))
        return;
    if (walk->count)
        add_section(work, vm % MAX_VMS, walk->entries, (__u64)walk->count * HS_ENTRY_WORDS);
    if (walk->has_news && wake_for_news(work, &walk->last_news))
        walk->has_news = 0;
}
