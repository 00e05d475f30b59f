/* The walk of the current task's user stack, for as far as its rules have been uploaded. */
#pragma once

#include "maps.h"

/* What falls out of these two is uploaded again at the next miss. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct process_key);
    __type(value, struct process_entry);
} processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct block_key);
    __type(value, struct block_rows);
} blocks SEC(".maps");

typedef struct scratch unwind_memory;

/*
 * One copy serves many frames: of the live part of the address's block, from the stack pointer to the stack's
 * top. It stays within the block, since the next one may not be mapped.
 */
GLOBAL int load_window(struct scratch *work, __u64 address)
{
    if (!work)
        return -1;
    __u64 start = address & ~(BLOCK_BYTES - 1), end = start + BLOCK_BYTES;
    __u64 sp = work->state.regs[UW_SP] & ~7ULL, top = (work->stack_top | 7) + 1;
    if (sp > start)
        start = sp < address ? sp : address;
    if (top > address && top < end)
        end = top;
    __u64 size = end - start;
    OPAQUE(size);
    if (size > BLOCK_BYTES || bpf_probe_read_user(work->window, size, (void *)start))
        size = 0;
    work->window_address = start;
    work->window_size = size;
    return size ? 0 : -1;
}

static __always_inline int unwind_read(struct scratch *work, __u64 address, __u64 *word)
{
    if (address & 7 || (address - work->window_address >= work->window_size && load_window(work, address)))
        return -1;
    __u64 offset = address - work->window_address;
    OPAQUE(offset);
    *word = *(__u64 *)&work->window[offset & (BLOCK_BYTES - 8)];
    return 0;
}

/* Each copy of the code above is more for the verifier to check at start-up. */
#define unwind_read_seldom(work, address, word)                                                              \
    ((void)(work), bpf_probe_read_user(word, 8, (void *)(address)))
#define UNWIND_SELDOM GLOBAL
#define unwind_room(work) ((work)->window_size = 0, (__u64 *)(work)->window)
#define unwind_read_signal(work, address, room)                                                              \
    bpf_probe_read_user(room, 8 * UW_SIGNAL_COUNT, (void *)(address))

#include "unwind.h"

/* A step of a binary search. Its choice is a mask, since the CPU could not predict a branch. */
static long halve_rows(__u32 index __attribute__((unused)), struct row_search **context)
{
    struct row_search *search = *context;
    const struct shared *common = only_value(&shared);
    __u64 half = search->left / 2;
    if (!common || !half)
        return 1;
    __s64 is_later =
        (__s64)(search->offset - common->rows[(search->row + half) & (MAX_ROWS - 1)].offset) >> 63;
    OPAQUE(is_later);
    search->row += half & ~is_later;
    search->left -= half;
    return 0;
}

struct mapping_search {
    const struct process_entry *process;
    struct block_key *key;
};

static long find_mapping(__u64 index, struct mapping_search *search)
{
    OPAQUE(index);
    const struct file_mapping *mapping = &search->process->mappings[index & (MAX_FILE_MAPPINGS - 1)];
    if (search->key->address - mapping->start >= mapping->size)
        return 0;
    *search->key = (struct block_key){search->key->address - mapping->bias, 0, mapping->file};
    return 1;
}

/* Fills a cache entry from the uploaded rows. */
GLOBAL int find_rule(struct scratch *work, struct cached_rule *entry, __u64 address)
{
    const struct shared *common = only_value(&shared);
    if (!work || !entry || !common)
        return 0;
    struct process_key process_key = work->record.process;
    const struct process_entry *process = bpf_map_lookup_elem(&processes, &process_key);
    if (!process)
        return 0;
    struct block_key key = {address & ~(BLOCK_BYTES - 1), work->info.space, 0};
    bpf_loop(MAX_FILE_MAPPINGS, find_mapping, &(struct mapping_search){process, &key}, 0);
    const struct block_rows *rows = bpf_map_lookup_elem(&blocks, &key);
    /* The table may have handed that entry's memory to another process meanwhile. */
    if (!rows || *(volatile __u32 *)&process->info.space != work->info.space)
        return 0;
    struct row_search *search = &work->search;
    work->search = (struct row_search){rows->first, rows->count, address & (BLOCK_BYTES - 1)};
    bpf_loop(12, halve_rows, &search, 0);
    entry->rule = common->rules[common->rows[work->search.row & (MAX_ROWS - 1)].rule & (MAX_RULES - 1)];
    entry->address = address;
    entry->space = work->info.space;
    return 1;
}

/* Gives the latest frame of an interpreter its caller, which is the frame that the walk has come to. */
static __always_inline void leave_interpreter(struct scratch *work)
{
    __u64 last = work->vms.frame_count - 1;
    OPAQUE(last);
    if (last < MAX_INTERPRETER_FRAMES && !work->vms.frames[last].caller_sp)
        work->vms.frames[last].caller_sp = work->state.regs[UW_SP];
}

/* Notes the current frame if it is an interpreter's. */
GLOBAL int watch_for_interpreter(struct scratch *work, __u64 address)
{
    if (!work)
        return 0;
    leave_interpreter(work);
    __u64 vm = 0, count = work->vms.frame_count, depth = work->record.user_count;
    OPAQUE(depth);
    work->vms.stack_pointers[depth & (MAX_USER_FRAMES - 1)] = work->state.regs[UW_SP];
    while (vm < MAX_VMS && address - work->info.vms[vm].interpreter >= work->info.vms[vm].interpreter_size)
        vm++;
    OPAQUE(vm);
    OPAQUE(count);
    if (vm >= MAX_VMS || count >= MAX_INTERPRETER_FRAMES)
        return 0;
    const struct unwind_state *state = &work->state;
    work->vms.frames[count] = (struct interpreter_frame){state->regs[UW_PC],
                                                         state->regs[UW_SP],
                                                         state->regs[UW_FP],
                                                         state->regs[UW_AUX],
                                                         state->known,
                                                         0,
                                                         vm,
                                                         work->record.user_count,
                                                         state->interrupted,
                                                         state->guessed};
    work->vms.frame_count++;
    if (!work->vms.innermost[vm])
        work->vms.innermost[vm] = count + 1;
    return 0;
}

/* Adds one frame. Returns 1 when the walk has ended, or must go on in user space. */
GLOBAL int walk_frame(struct scratch *work)
{
    if (!work)
        return 1;
    __u64 address = unwind_address(&work->state);
    __u64 slot = (address + work->info.space) * 0x9e3779b97f4a7c15ULL >> 54;
    OPAQUE(slot);
    struct cached_rule *entry = &work->cache[slot & (CACHE_ENTRIES - 1)];
    OPAQUE(entry); /* or the compiler works its address out again for each field */
    if ((entry->address != address || entry->space != work->info.space) && !find_rule(work, entry, address))
        return 1;
    if (settings.runtimes && work->info.vm_flags & VM_WALKS_GENERATED_CODE &&
        entry->rule.kind == RULE_FRAME_POINTER && entry->rule.status == STATUS_JIT_CODE)
        return work->vms.is_at_generated_code = 1;
    if (entry->rule.flags & IS_PLANTED && !work->state.interrupted) {
        work->record.status = STATUS_COMPLETE;
        return 1;
    }
    if (entry->rule.kind == RULE_ASK || !push_word(work, frame_address(&work->state, &entry->rule)))
        return 1;
    if (settings.runtimes && work->info.vm_count)
        watch_for_interpreter(work, address);
    if (entry->rule.kind == RULE_FRAME_POINTER)
        read_code(&work->state);
    work->record.user_count++;
    work->record.status = unwind_step(&work->state, &entry->rule, work);
    return work->record.status != STATUS_WALKING;
}

static long walk_callback(__u32 index __attribute__((unused)), struct scratch **work)
{
    return walk_frame(*work) ? 1 : 0;
}

/* Returns 1 if the process has VMs, whose frames are then still to be added. */
GLOBAL int walk_on(struct scratch *work)
{
    const struct shared *common = only_value(&shared);
    if (!work || !common)
        return 0;
    struct scratch *context = work;
    work->vms.is_at_generated_code = work->vms.walks_on = 0;
    if (work->record.user_count < settings.depth)
        bpf_loop(settings.depth - work->record.user_count, walk_callback, &context, 0);
    if (work->record.status == STATUS_WALKING && work->record.user_count >= settings.depth)
        work->record.status = STATUS_TRUNCATED;
    if (work->info.space && work->info.space < *(volatile __u32 *)&common->oldest_space) {
        work->word_count -= work->record.user_count;
        work->record.user_count = 0;
        work->record.status = STATUS_STALE_MAPPING;
        return 0;
    }
    if (!settings.runtimes || !work->info.vm_count)
        return 0;
    leave_interpreter(work);
    return 1;
}

/* Returns 0 if nothing is known of the process. */
GLOBAL int begin_walk(struct scratch *work)
{
    const struct shared *common = only_value(&shared);
    if (!work || !common)
        return 0;
    struct process_key key = work->record.process;
    const struct process_info *info = bpf_map_lookup_elem(&processes, &key);
    if (!info || info->space < common->oldest_space) {
        key.start_time = key.exec_id = 0; /* its VMs alone, with no rules */
        if (!settings.runtimes || !(info = bpf_map_lookup_elem(&processes, &key)))
            return 0;
    }
    work->info = *info;
    work->record.space = work->info.space;
    if (settings.runtimes && work->info.vm_count) {
        bpf_probe_read_kernel(work->vms.regs, sizeof work->vms.regs, work->state.regs);
        __builtin_memset(work->vms.innermost, 0, sizeof work->vms.innermost);
        work->vms.frame_count = work->vms.next = work->vms.word_count = work->vms.times_walked_on = 0;
    }
    return 1;
}

struct return_search {
    struct unwind_state *state;
    __u64 pending;
};

static long note_hijacked_return(__u64 index, struct return_search *search)
{
    OPAQUE(index);
    if (index >= MAX_HIJACKED_RETURNS)
        return 1;
    search->state->hijacked[index].entry_sp = OPTIONAL_READ(search->pending, return_stack);
    search->state->hijacked[index].address = OPTIONAL_READ(search->pending, return_address);
    search->pending = OPTIONAL_READ(search->pending, return_next);
    return 0;
}

/* Undoes what user probes, ours or anyone's, do to a task's registers and stack. */
GLOBAL int see_past_probes(struct unwind_state *state, __u64 probed, __u64 mm, int in_kernel)
{
    if (!state)
        return 0;
    __u64 pc = state->regs[UW_PC], slot = OPTIONAL_READ(probed, probed_copy);
    /* On x86-64 the trap leaves the pc after the breakpoint. Padding before a function has the same byte. */
    __u8 before = 0;
    OPAQUE(in_kernel); /* callers would not pass an unused argument, and the verifier wants them all */
    if (UW_CALL_PUSH && in_kernel && pc & 15 && !bpf_probe_read_user(&before, 1, (void *)pc - 1) &&
        before == 0xcc)
        state->regs[UW_PC] = pc - 1;
    /* The probed instruction runs from a copy. */
    if (slot && pc - slot < 16)
        state->regs[UW_PC] = OPTIONAL_READ(probed, probed_address) + (pc - slot);
    state->trampoline = OPTIONAL_READ(OPTIONAL_READ(mm, mm_probe_area), probe_area_address);
    bpf_loop(MAX_HIJACKED_RETURNS, note_hijacked_return,
             &(struct return_search){state, OPTIONAL_READ(probed, probed_returns)}, 0);
    /* In the trampoline the function has returned, and at most a few words have been pushed since. */
    __u64 sp = state->hijacked[0].entry_sp + UW_CALL_PUSH;
    if (state->trampoline && pc - state->trampoline < 32 && sp - state->regs[UW_SP] <= 32)
        unwind_return(state, sp, state->hijacked[0].address);
    return 0;
}
