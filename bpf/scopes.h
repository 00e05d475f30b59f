/*
 * The labels that a target's own calls give to its threads' samples. They are kept here and not in the drain,
 * so a scope sends no record, and none can be lost. A scope is known by the place of its frame: calls nest,
 * and an exception may leave one unseen.
 */
#pragma once

#include "calls.h"
#include "plans.h"
#include "select.h"

#define NEAR_BYTES (16 << 10) /* a level this close below a frame is over, and no other fiber's */
#define PLACE_OF_NO_FRAME (1ULL << 62)
#define LEVELS_IN_SAMPLE 3 /* the drain takes the nearest that it finds on the stack */
#define PROBE_SHIFT 56     /* a level's caller has its probe's number too */
#define MAX_DISTANCE (~0ULL >> 1)

struct open_scopes {
    __u64 count;
    struct {
        __u64 place, caller;
    } levels[MAX_SCOPE_LEVELS];
};

/* Its keys have no place. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(key_size, sizeof(struct scope_key));
    __uint(value_size, sizeof(struct open_scopes));
} open_scopes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(key_size, sizeof(struct scope_key));
    __uint(value_size, 8 * VALUE_WORDS(MAX_SCOPE_BYTES));
} scope_values SEC(".maps");

struct level_walk {
    struct scope_search *search;
    struct open_scopes *open;
};

static long close_level(__u32 turn, const struct level_walk *walk)
{
    struct open_scopes *open = walk->open;
    __u64 at = walk->search->count - 1 - turn, last = open->count - 1;
    OPAQUE(at);
    OPAQUE(last);
    if (at < MAX_SCOPE_LEVELS && last < MAX_SCOPE_LEVELS &&
        walk->search->place - open->levels[at].place < NEAR_BYTES) {
        open->levels[at] = open->levels[last];
        open->count = last;
    }
    return 0;
}

/* Ends the level at the search's place, and with `enters` begins another, whose value is the first word on.
 */
GLOBAL int change_scope(struct scratch *work, int enters)
{
    OPAQUE(enters);
    if (!settings.scopes || !(work = found_anew(work)))
        return 0;
    struct scope_search *search = &work->scope;
    search->key.place = 0;
    struct level_walk walk = {search, bpf_map_lookup_elem(&open_scopes, &search->key)};
    if (!walk.open && enters) {
        *(__u64 *)work->window = 0;
        bpf_map_update_elem(&open_scopes, &search->key, work->window, BPF_ANY);
        walk.open = bpf_map_lookup_elem(&open_scopes, &search->key);
    }
    if (!walk.open)
        return 0;
    search->count = walk.open->count;
    bpf_loop(search->count, close_level, &walk, 0);
    __u64 count = walk.open->count;
    OPAQUE(count);
    search->key.place = search->place;
    if (enters && count < MAX_SCOPE_LEVELS &&
        !bpf_map_update_elem(&scope_values, &search->key, work->words, BPF_ANY)) {
        walk.open->levels[count].place = search->place;
        walk.open->levels[count].caller = search->caller;
        *(volatile __u64 *)&walk.open->count = count + 1; /* last, since a sample may interrupt this */
    }
    return 0;
}

/* A goroutine's stack moves as a whole. */
static __always_inline __u64 place_in_goroutine(__u64 goroutine, __u64 sp)
{
    return sp - user_word(goroutine + GO_STACK_TOP);
}

/* For a scope's probe, at its start or its end. It counts while sampling is paused too. */
static __always_inline void cross_scope(struct task_struct *task, const __u64 *regs, __u64 cookie)
{
    const struct shared *common = only_value(&shared);
    struct scratch *work = common && is_target(common, task) ? claim_scratch(BY_OTHER) : NULL;
    if (!work)
        return;
    struct scope_search *search = &work->scope;
    __u64 sp = regs[UW_SP] - (cookie & PROBE_AFTER_RETURN ? UW_CALL_PUSH : 0), goroutine = regs[UW_GOROUTINE];
    search->key.process = process_key_of(task);
    search->key.scope = PROBE_SCOPE_OF(cookie);
    search->key.owner = cookie & PROBE_GO ? goroutine : tid_of(task);
    search->place = cookie & PROBE_BY_THREAD ? PLACE_OF_NO_FRAME
                    : cookie & PROBE_GO      ? place_in_goroutine(goroutine, sp)
                                             : sp;
    if (!(cookie & PROBE_END)) {
        search->caller =
            cookie & PROBE_BY_THREAD ? 0 : caller_at(sp, regs) | PROBE_NUMBER(cookie) << PROBE_SHIFT;
        load_arguments(work, regs, cookie);
        work->word_count = 0;
        run_plan(work, PLAN_OF_CALL(PROBE_NUMBER(cookie)));
    }
    change_scope(work, !(cookie & PROBE_END));
    work->owner = 0;
}

static long find_level(__u32 index, const struct level_walk *walk)
{
    struct scope_search *search = walk->search;
    __u64 at = index;
    OPAQUE(at);
    if (at < MAX_SCOPE_LEVELS && walk->open->levels[at].place - search->place < search->distance) {
        search->distance = walk->open->levels[at].place - search->place;
        search->caller = walk->open->levels[at].caller;
    }
    return 0;
}

/* Adds the value of the nearest level above the search's place, and moves past it. Returns 0 if there is
 * none. */
GLOBAL int add_scope(struct scratch *work)
{
    if (!settings.scopes || !(work = found_anew(work)))
        return 0;
    struct scope_search *search = &work->scope;
    search->key.place = 0;
    struct level_walk walk = {search, bpf_map_lookup_elem(&open_scopes, &search->key)};
    if (!walk.open)
        return 0;
    search->distance = MAX_DISTANCE;
    bpf_loop(walk.open->count, find_level, &walk, 0);
    search->key.place = search->place + search->distance;
    const struct value *value = bpf_map_lookup_elem(&scope_values, &search->key);
    if (search->distance == MAX_DISTANCE || !value)
        return 0;
    search->place = search->key.place + 1;
    if (work->word_count >= MAX_DATA_WORDS - 3 - VALUE_WORDS(MAX_SCOPE_BYTES))
        return 0;
    if (search->caller)
        add_word(work, (struct value){search->caller >> PROBE_SHIFT, .kind = VALUE_CALLER},
                 search->caller & ((1ULL << PROBE_SHIFT) - 1));
    __u64 at = work->word_count, size = value->size;
    OPAQUE(at);
    OPAQUE(size);
    if (at >= MAX_DATA_WORDS - VALUE_WORDS(MAX_SCOPE_BYTES) || size > MAX_SCOPE_BYTES)
        return 1;
    bpf_probe_read_kernel(&work->words[at + 1], bounded(size), value + 1);
    /* The true level may be one that there was no room for. */
    add_value(work, at,
              walk.open->count < MAX_SCOPE_LEVELS
                  ? *value
                  : (struct value){value->name, VALUE_OTHER, value->flags, 0});
    return 1;
}

static long add_each_scope(__u32 index, struct scratch **context)
{
    struct scratch *work = *context;
    struct scope_search *search = &work->scope;
    search->key.scope = index;
    search->key.owner = work->record.tid;
    search->place = work->state.regs[UW_SP];
    if (!add_scope(work)) {
        search->key.owner = work->state.regs[UW_GOROUTINE];
        search->place = place_in_goroutine(search->key.owner, search->place);
        if (!add_scope(work))
            return 0;
    }
    for (int level = 1; level < LEVELS_IN_SAMPLE && add_scope(work); level++) {
    }
    return 0;
}

static __always_inline void add_scopes(struct scratch *work, struct task_struct *task)
{
    struct scratch *context = work;
    if (!settings.scopes)
        return;
    bpf_probe_read_kernel(work->state.regs, sizeof work->state.regs, (void *)bpf_task_pt_regs(task));
    work->scope.key.process = work->record.process;
    bpf_loop(settings.scopes, add_each_scope, &context, 0);
}
