/* The walker of V8. */
#include "bpf/runtime/walker.h"

#define V8_FUNCTION GLOBAL
#define v8_read(walk, into, size, address) bpf_probe_read_user(into, size, (void *)(address))
#define v8_read_stack(walk, into, size, address) window_read(&(walk)->window, into, size, address)
#include "bpf/runtime/v8/walk.h"

#define SEARCHED_WORDS 512

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct v8_walk));
} workspaces SEC(".maps");

struct turn {
    struct scratch *work;
    struct v8_walk *walk;
};

/* A frame of V8's ends with its frame pointer and its return address. */
static long add_walked(__u64 index, struct turn *turn)
{
    struct scratch *work = turn->work;
    struct v8_walk *walk = turn->walk;
    __u64 at = work->word_count - work->record.user_count + index;
    OPAQUE(at);
    OPAQUE(index);
    if (at >= MAX_RECORD_WORDS)
        return 1;
    __u32 next = index + 1 < work->record.user_count
                     ? work->vms.stack_pointers[(index + 1) & (MAX_USER_FRAMES - 1)]
                     : (__u32)work->state.regs[UW_SP];
    __u64 end = walk->sp + (__u32)(next - (__u32)walk->sp);
    walk->pc = work->words[at] + (index > 0);
    walk->fp = end - 16;
    walk->frame = index;
    int is_full = v8_add_frame(walk);
    walk->sp = end;
    return is_full ? 1 : 0;
}

/* Code that uses the frame pointer for something else has saved it, among words that are mostly no such link.
 */
static long find_link(__u32 index, struct turn *turn)
{
    struct v8_walk *walk = turn->walk;
    __u64 link = 0;
    v8_read_stack(walk, &link, 8, walk->sp + 8ULL * index);
    if (link & 7 || link - walk->sp > V8_LARGEST_FRAME || link <= walk->sp + 8ULL * index)
        return 0;
    __u64 next = v8_load(walk, link, 8);
    if (next & 7 || next - link - 1 > V8_LARGEST_FRAME ||
        v8_load(walk, next, 8) - next - 1 > V8_LARGEST_FRAME)
        return 0;
    walk->fp = link;
    return 1;
}

static long add_linked(__u32 index __attribute__((unused)), struct turn *turn)
{
    struct v8_walk *walk = turn->walk;
    if (walk->fp - walk->sp > V8_LARGEST_FRAME || v8_add_frame(walk) ||
        v8_read_stack(walk, walk->slots, 16, walk->fp))
        return 1;
    walk->sp = walk->fp + 16;
    walk->fp = walk->slots[0];
    walk->pc = walk->slots[1] & turn->work->state.address_mask;
    return 0;
}

GLOBAL int walk_thread(struct scratch *work, struct v8_walk *walk)
{
    if (!work || !walk)
        return 0;
    struct turn turn = {work, walk};
    v8_begin(walk, work->vms.regs);
    walk->sp = work->vms.regs[UW_SP];
    bpf_loop(work->record.user_count, add_walked, &turn, 0);
    if (work->record.status != STATUS_WALKING)
        return 0;
    /* User space will finish the native walk, and then finds the frames of these entries by their addresses.
     */
    walk->frame = V8_NO_FRAME;
    walk->pc = work->state.regs[UW_PC];
    walk->sp = work->state.regs[UW_SP];
    walk->fp = work->state.regs[UW_FP];
    if (walk->fp - walk->sp > V8_LARGEST_FRAME ||
        v8_load(walk, walk->fp, 8) - walk->fp - 1 > V8_LARGEST_FRAME)
        bpf_loop(SEARCHED_WORDS, find_link, &turn, 0);
    bpf_loop(MAX_USER_FRAMES, add_linked, &turn, 0);
    return 0;
}

static __always_inline void walk_vm(struct scratch *work, __u32 vm, const struct vm_settings *given)
{
    __u32 index = work->index;
    struct v8_walk *walk = bpf_map_lookup_elem(&workspaces, &index);
    if (!walk)
        return;
    walk->layout = *(const struct v8_layout *)given;
    walk->number = (__u64)work->record.process.pid << 32 | work->info.vms[vm].number;
    walk->now = work->record.time;
    walk->window.address = 0;
    walk_thread(work, walk);
    add_section(work, vm % MAX_VMS, &walk->leaf, V8_LEAF_WORDS + (__u64)walk->count * V8_ENTRY_WORDS);
    if (walk->has_news && wake_for_news(work, &walk->last_news))
        walk->has_news = 0;
}
