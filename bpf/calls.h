/*
 * Pairs the end of a probed call with its start, and leaves the target's stack as it is. A call is known by
 * where its frame lies and where it returns to, not by its thread: a coroutine may end on another.
 */
#pragma once

#include "maps.h"

#define GO_STACK_TOP 8 /* in a goroutine's record */

struct call_key {
    __u32 pid, probe;
    __u64 frame;
    __u64 caller;
    __u64 registers; /* only among the displaced */
};

struct call_start {
    __u64 time;
    __u64 registers;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct call_key);
    __type(value, struct call_start);
} calls SEC(".maps");

/*
 * Calls whose place a later one took. Most were left by an exception or a longjmp, and so must not crowd out
 * the others; but coroutines that take turns on one stack, as greenlets do, come back.
 */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct call_key);
    __type(value, struct call_start);
} displaced SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, __u32);
    __type(value, __u32);
} sites SEC(".maps");

/*
 * The key of the site that was hit. An event's own cookie is a key whose offset is a mask for the pc: all
 * ones, or zero for the kernel's return probe, where the pc is the caller's.
 */
static __always_inline __u32 site_of(__u64 *regs)
{
    return bpf_get_attach_cookie(regs) & (~SITE_MASK | regs[UW_PC]);
}

/* The cookie of a probe at that site, or NULL. */
static __always_inline const __u32 *probe_at(__u32 site, __u32 turn)
{
    __u32 key = site + SITE_KEY(0, turn, 0);
    return bpf_map_lookup_elem(&sites, &key);
}

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

static __always_inline __u64 user_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof word, (void *)address);
    return word;
}

/* Those that a call keeps are the same at both of its ends. Go keeps none. */
static __always_inline __u64 kept_registers(const __u64 *regs, __u64 cookie)
{
    __u64 hash = 0;
#pragma unroll
    for (int i = UW_FIRST_PRESERVED; i <= UW_LAST_PRESERVED; i++)
        hash = mix(hash, regs[i]);
    return cookie & (PROBE_GO | PROBE_BY_THREAD) ? 0 : hash;
}

static __always_inline void load_arguments(struct scratch *work, const __u64 *regs, __u64 cookie)
{
    const int of_c[PROBE_ARGUMENTS] = {UW_ARGUMENTS}, of_go[PROBE_ARGUMENTS] = {UW_GO_ARGUMENTS};
#pragma unroll
    for (int i = 0; i < PROBE_ARGUMENTS; i++) {
        __u64 in_c = regs[of_c[i]], in_go = regs[of_go[i]];
        OPAQUE(in_c); /* the verifier allows only fixed offsets into the context */
        OPAQUE(in_go);
        work->machine.inputs[INPUT_ARGUMENTS + i] = cookie & PROBE_GO ? in_go : in_c;
    }
    if (settings.values && cookie & PROBE_VALUES)
        bpf_probe_read_kernel(work->machine.inputs, 8UL * UW_REGISTERS, regs);
}

static __always_inline __u64 caller_at(__u64 sp, const __u64 *regs)
{
    return (UW_CALL_PUSH ? user_word(sp) : regs[UW_AUX]) & settings.address_mask;
}

static __always_inline struct call_key call_key_of(__u32 pid, const __u64 *regs, __u64 cookie)
{
    __u64 sp = regs[UW_SP] - (cookie & PROBE_AFTER_RETURN ? UW_CALL_PUSH : 0);
    struct call_key key = {pid, PROBE_NUMBER(cookie), sp, 0, 0};
    if (cookie & PROBE_BY_THREAD) {
        __u64 goroutine = regs[UW_GOROUTINE];
        key.frame = cookie & PROBE_GO ? goroutine : bpf_get_current_pid_tgid();
        return key;
    }
    /* A goroutine's stack moves as a whole. */
    if (cookie & PROBE_GO)
        key.frame = mix(mix(0, regs[UW_GOROUTINE]), user_word(regs[UW_GOROUTINE] + GO_STACK_TOP) - sp);
    if (!(cookie & PROBE_TRAMPOLINE))
        key.caller = caller_at(sp, regs);
    return key;
}

/* What user space knows the call by. */
static __always_inline __u64 call_id(const struct call_key *key)
{
    return mix(mix(mix(0, key->pid), key->frame), key->caller) | 1;
}

/*
 * Returns the call's id; 0 if this is no new call, but a loop through the function's first instruction. It is
 * not inlined, since its variables and the walk's together would not fit a program's stack.
 */
static __noinline __u64 call_starts(__u32 pid, const __u64 *regs, __u64 cookie, __u64 time)
{
    struct call_key key = call_key_of(pid, regs, cookie);
    struct call_start start = {time, kept_registers(regs, cookie)};
    struct call_start *earlier = bpf_map_lookup_elem(&calls, &key);
    if (earlier && cookie & PROBE_LOOPS)
        return 0;
    if (earlier && earlier->registers != start.registers) {
        key.registers = earlier->registers;
        bpf_map_update_elem(&displaced, &key, earlier, BPF_ANY);
    }
    key.registers = start.registers;
    bpf_map_delete_elem(&displaced, &key);
    key.registers = 0;
    bpf_map_update_elem(&calls, &key, &start, BPF_ANY);
    return call_id(&key);
}

/* Returns when the call started, or 0 if it is none of ours: other functions share a tail call's returns. */
static __always_inline __u64 call_ends(struct call_key key, const __u64 *regs, __u64 cookie)
{
    __u64 registers = kept_registers(regs, cookie), time;
    struct call_start *start = bpf_map_lookup_elem(&calls, &key);
    if (!start || start->registers != registers) {
        key.registers = registers;
        struct call_start *earlier = bpf_map_lookup_elem(&displaced, &key);
        if (earlier) {
            time = earlier->time;
            bpf_map_delete_elem(&displaced, &key);
            return time;
        }
        key.registers = 0;
    }
    /* Some code keeps its own state in those registers, so they decide only between two calls. */
    if (!start)
        return 0;
    time = start->time;
    bpf_map_delete_elem(&calls, &key);
    return time;
}
