#include "preload/native.h"

#define UNCHECKABLE 1

typedef uint64_t unwind_memory; /* the page that was last read */

INLINED int unwind_read(unwind_memory *memory, __u64 address, __u64 *word)
{
    if (!is_readable_near(memory, address, 8))
        return -1;
    *word = word_at(address);
    return 0;
}

#include "unwind.h"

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
    uint64_t cfa = state->regs[UW_SP];
    int place = rule->places & 15;
    step->uses_fp = rule->cfa_register == UW_FP;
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
    walk->count = MAX_USER_FRAMES - kept + fresh;
    for (size_t at = kept - 1; fresh-- > 0; at--) {
        struct step *step = &walk->steps[at];
        *step = walk->fresh[fresh].step;
        step->fp_slot = step->restores_fp && needs_fp ? step->fp_slot : 0;
        step->needs_fp = needs_fp = step->uses_fp || (needs_fp && !step->restores_fp);
        walk->stack_pointers[at] = walk->fresh[fresh].sp;
        walk->hashes[at] = hash = hash_mix(hash, walk->frames[at] = walk->fresh[fresh].address);
    }
}

INLINED bool find_frames(struct native_walk *walk, struct channel *channel, uint32_t epoch,
                         struct unwind_state *state, uint64_t *page)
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
        if (!rule || (rule->kind != RULE_CFA && rule->kind != RULE_STOP))
            return false;
        struct step *step = &walk->fresh[fresh].step;
        *step = (struct step){.fp = fp};
        walk->fresh[fresh].address = address;
        walk->fresh[fresh++].sp = sp;
        status = rule->kind == RULE_STOP ? rule->status : unwind_by_cfa(state, rule, page);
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
    uint64_t page = regs[UW_SP] - regs[UW_SP] % SMALLEST_PAGE;
    const struct unwind_rule *rule = find_rule(walk, channel, epoch, regs[UW_PC]);
    if (!rule || rule->kind != RULE_CFA || unwind_by_cfa(&state, rule, &page) != STATUS_WALKING ||
        !find_frames(walk, channel, epoch, &state, &page))
        return false;
    size_t first = MAX_USER_FRAMES - walk->count;
    *view = (struct view){regs, walk->frames + first, walk->stack_pointers + first, walk->count,
                          walk->hashes[first]};
    return true;
}
