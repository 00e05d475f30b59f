#include "preload/native.h"

#include <sys/auxv.h>

#define UNCHECKABLE 1
#define DEEPEST_GUESS (8 << 20)

typedef struct {
    uint64_t page;        /* the one that was last read */
    uint64_t start, size; /* of what may be */
} unwind_memory;

INLINED int unwind_read(unwind_memory *memory, __u64 address, __u64 *word)
{
    if (address - memory->start > memory->size || !is_readable_near(&memory->page, address, 8))
        return -1;
    *word = word_at(address);
    return 0;
}

#include "unwind.h"

/*
 * A frame pointer may be anything, so from there on a walk keeps to the thread's own stack. That is the pages
 * down from its top, up to a gap. False if the thread is on another.
 */
NOT_INLINED static bool keep_to_own_stack(unwind_memory *memory, uint64_t sp)
{
    static OF_THREAD struct {
        uint64_t bottom, top;
        bool has_met_gap;
    } stack;
    if (!stack.top) { /* a thread's own data lies above its stack, and the main thread's below */
        uint64_t top = sp < (uintptr_t)&stack ? (uintptr_t)&stack : getauxval(AT_RANDOM);
        if (top - sp > DEEPEST_GUESS)
            return false;
        stack.top = top;
        stack.bottom = top - top % SMALLEST_PAGE;
    }
    while (sp < stack.bottom && stack.top - sp <= DEEPEST_GUESS && !stack.has_met_gap) {
        stack.has_met_gap = !page_check(stack.bottom - SMALLEST_PAGE);
        stack.bottom -= stack.has_met_gap ? 0 : SMALLEST_PAGE;
    }
    memory->start = sp;
    memory->size = stack.top - 8 - sp;
    return sp >= stack.bottom && sp + 8 <= stack.top;
}

/* What is read while prof drops the rules is not kept, as the epoch has changed by then. */
NOT_INLINED static bool fetch_rule(struct channel *channel, uint64_t address, struct unwind_rule *rule)
{
    const struct channel_block *block = channel_block_of(channel, address);
    if (!block || block->key != (address | (BLOCK_BYTES - 1)))
        return false;
    uint32_t low = block->first, high = low + block->count;
    *rule = (struct unwind_rule){.kind = RULE_ASK};
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        *(channel->rows[middle % CHANNEL_ROWS].offset <= address % BLOCK_BYTES ? &low : &high) = middle;
    }
    if (low != high)
        *rule = channel->rules[channel->rows[low % CHANNEL_ROWS].rule % MAX_RULES];
    return true;
}

INLINED const struct unwind_rule *find_rule(struct native_walk *walk, struct channel *channel, uint32_t epoch,
                                            uint64_t address)
{
    struct cached_rule *cached = &walk->rules[(address * 0x9e3779b97f4a7c15ULL >> 40) % CACHED_RULES];
    if (SELDOM(cached->address != address || cached->epoch != epoch)) {
        if (!fetch_rule(channel, address, &cached->rule)) {
            walk->missing = address;
            return NULL;
        }
        cached->address = address;
        cached->epoch = epoch;
    }
    return &cached->rule;
}

/* Each word that this reads is one that a walk would. Returns the first frame that has changed, or the end.
 */
INLINED size_t check_from(const struct native_walk *walk, size_t at)
{
    for (const struct step *step = &walk->steps[at]; step->return_slot; step++, at++) {
        if (step->return_slot == UNCHECKABLE || word_at(step->return_slot) != step->return_word ||
            (step->fp_slot && word_at(step->fp_slot) != step->callers_fp))
            return at;
    }
    return MAX_USER_FRAMES;
}

/* The state is the caller's. */
INLINED void note_step(struct step *step, const struct unwind_rule *rule, const struct unwind_state *state)
{
    /* A frame pointer leads to the caller's and to the return address, which end its frame. */
    static const struct unwind_rule by_pointer = {
        .ra = -8, .fp_offset = -16, .cfa_register = UW_FP, .places = PLACE_AT_CFA};
    rule = rule->kind == RULE_FRAME_POINTER ? &by_pointer : rule;
    uint64_t cfa = state->regs[UW_SP];
    int place = rule->places & 15;
    step->uses_fp |= rule->cfa_register == UW_FP;
    step->restores_fp = place != PLACE_SAME;
    bool is_plain = !rule->flags && (step->uses_fp || rule->cfa_register == UW_SP) && place <= PLACE_AT_CFA;
    step->return_slot = is_plain ? cfa + (uint64_t)(int64_t)rule->ra : UNCHECKABLE;
    step->return_word = is_plain ? word_at(step->return_slot) : 0;
    step->fp_slot = cfa + (uint64_t)(int64_t)rule->fp_offset;
    step->callers_fp = state->regs[UW_FP];
}

/* Puts the fresh frames in front of the one at `kept`. */
INLINED void keep(struct native_walk *walk, size_t fresh, size_t kept, uint32_t epoch)
{
    bool has_caller = kept < MAX_USER_FRAMES, needs_fp = has_caller && walk->steps[kept].needs_fp;
    uint64_t hash = has_caller ? walk->hashes[kept] : hash_mix(epoch, walk->status);
    bool is_generated = has_caller && walk->steps[kept].is_generated;
    walk->count = MAX_USER_FRAMES - kept + fresh;
    for (size_t at = kept - 1; fresh-- > 0; at--) {
        struct step *step = &walk->steps[at];
        *step = walk->fresh[fresh].step;
        step->fp_slot = step->restores_fp && needs_fp ? step->fp_slot : 0;
        step->needs_fp = needs_fp = step->uses_fp || (needs_fp && !step->restores_fp);
        step->is_generated = is_generated |= step->is_generated;
        walk->stack_pointers[at] = walk->fresh[fresh].sp;
        walk->hashes[at] = hash = hash_mix(hash, walk->frames[at] = walk->fresh[fresh].address);
    }
}

INLINED bool find_frames(struct native_walk *walk, struct channel *channel, uint32_t epoch,
                         struct unwind_state *state, unwind_memory *memory)
{
    size_t fresh = 0, old = MAX_USER_FRAMES - walk->count, depth = channel->depth;
    int status = STATUS_WALKING;
    while (status == STATUS_WALKING && fresh < depth) {
        uint64_t address = unwind_address(state), sp = state->regs[UW_SP], fp = state->regs[UW_FP];
        while (old < MAX_USER_FRAMES && walk->stack_pointers[old] < sp)
            old++;
        if (old < MAX_USER_FRAMES && walk->stack_pointers[old] == sp && walk->frames[old] == address &&
            (!walk->steps[old].needs_fp || walk->steps[old].fp == fp) &&
            fresh + MAX_USER_FRAMES - old <= depth) {
            size_t changed = check_from(walk, old);
            if (changed == MAX_USER_FRAMES) {
                keep(walk, fresh, old, epoch);
                return true;
            }
            old = changed + 1;
        }
        const struct unwind_rule *rule = find_rule(walk, channel, epoch, address);
        if (rule && rule->flags & IS_PLANTED && fresh) {
            status = STATUS_COMPLETE;
            break;
        }
        if (!rule || rule->kind == RULE_ASK || rule->kind == RULE_SIGNAL ||
            (SELDOM(rule->kind == RULE_FRAME_POINTER) && !memory->start && !keep_to_own_stack(memory, sp)))
            return false;
        struct step *step = &walk->fresh[fresh].step;
        *step = (struct step){.fp = fp,
                              .uses_fp = !(state->known & UW_BIT(UW_SP)),
                              .is_generated =
                                  rule->kind == RULE_FRAME_POINTER && rule->status == STATUS_JIT_CODE};
        walk->fresh[fresh].address = address;
        walk->fresh[fresh++].sp = sp;
        status = rule->kind == RULE_CFA             ? unwind_by_cfa(state, rule, memory)
                 : rule->kind == RULE_FRAME_POINTER ? unwind_by_frame_pointer(state, rule, memory)
                                                    : rule->status;
        if (status == STATUS_WALKING)
            note_step(step, rule, state);
        else if (rule->kind != RULE_STOP)
            step->return_slot = UNCHECKABLE;
    }
    /* Only a rule's own stop ends a check. */
    if (walk->fresh[fresh - 1].step.return_slot)
        walk->fresh[fresh - 1].step.return_slot = UNCHECKABLE;
    walk->status = status == STATUS_WALKING ? STATUS_TRUNCATED : (enum walk_status)status;
    keep(walk, fresh, MAX_USER_FRAMES, epoch);
    return true;
}

bool native_walk(struct native_walk *walk, struct channel *channel, uint32_t epoch, const __u64 *regs,
                 struct view *view)
{
    struct unwind_state state;
    state.regs[UW_PC] = regs[UW_PC];
    state.regs[UW_SP] = regs[UW_SP];
    state.regs[UW_FP] = regs[UW_FP];
    state.regs[UW_AUX] = regs[UW_AUX];
    state.known = UW_BIT(UW_PC) | UW_BIT(UW_SP) | UW_BIT(UW_FP) | UW_BIT(UW_AUX);
    state.address_mask = channel->address_mask;
    state.trampoline = state.code = state.guessed = 0;
    state.interrupted = 1;
    walk->missing = 0;
    unwind_memory memory = {regs[UW_SP] - regs[UW_SP] % SMALLEST_PAGE, 0, UINT64_MAX};
    const struct unwind_rule *rule = find_rule(walk, channel, epoch, regs[UW_PC]);
    if (!rule || rule->kind != RULE_CFA || unwind_by_cfa(&state, rule, &memory) != STATUS_WALKING ||
        !find_frames(walk, channel, epoch, &state, &memory))
        return false;
    size_t first = MAX_USER_FRAMES - walk->count;
    *view = (struct view){regs,        walk->frames + first, walk->stack_pointers + first,
                          walk->count, walk->hashes[first],  walk->steps[first].is_generated};
    return true;
}
