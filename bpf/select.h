/* Which tasks to sample: the targets, then the script's filter. */
#pragma once

#include "value_tests.h"

#define MAX_NESTING 32 /* of PID namespaces */
#define MAX_CGROUP_DEPTH 1024

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 15);
    __type(key, __u32);
    __type(value, __u32);
} targets SEC(".maps");

/* What a filter can ask about a task. */
struct task_facts {
    __u64 values[FIELD_COMM]; /* for the cgroup, its kernel address */
    __u8 comm[COMM_SIZE];
    __u64 of_values; /* as test_values gives them */
};

/* The id in the profiler's PID namespace of a struct pid; 0 if it is not visible there. */
GLOBAL __u32 local_id(__u64 ids)
{
    __u32 level = KERNEL_READ(ids, ids_level);
    for (__u32 i = 1; i <= level && i <= MAX_NESTING; i++) {
        ids += sizeof(ids_numbers_type);
        if (KERNEL_READ(KERNEL_READ(ids, ids_namespace), namespace_inode) == settings.pid_namespace)
            return KERNEL_READ(ids, ids_number);
    }
    return 0;
}

static __always_inline __u32 tid_of(struct task_struct *task)
{
    return settings.pid_namespace ? local_id(KERNEL_READ(task, task_ids)) : KERNEL_READ(task, task_pid);
}

static __always_inline __u32 pid_of(struct task_struct *task)
{
    return settings.pid_namespace ? local_id(KERNEL_READ(KERNEL_READ(task, task_leader), task_ids))
                                  : KERNEL_READ(task, task_tgid);
}

static __always_inline struct process_key process_key_of(struct task_struct *task)
{
    return (struct process_key){KERNEL_READ(KERNEL_READ(task, task_leader), task_start_time), pid_of(task),
                                TASK_LOAD(task, task_exec_id)};
}

static __always_inline __u32 uid_of(struct task_struct *task)
{
    return KERNEL_READ(KERNEL_READ(task, task_cred), cred_uid);
}

static __always_inline __u64 cgroup_of(struct task_struct *task)
{
    return KERNEL_READ(KERNEL_READ(task, task_cgroups), cgroups_default);
}

static __always_inline __u64 cgroup_id(__u64 cgroup)
{
    return KERNEL_READ(KERNEL_READ(cgroup, cgroup_node), node_id);
}

static __always_inline void read_comm(void *comm, struct task_struct *task)
{
    bpf_probe_read_kernel_str(comm, COMM_SIZE, (char *)task + settings.offsets.task_comm);
}

struct cgroup_search {
    const struct filter_test *test;
    __u64 cgroup; /* stays at the one that is found */
};

static long climb_cgroups(__u32 index __attribute__((unused)), struct cgroup_search *search)
{
    if (!search->cgroup || in_ranges(search->test, cgroup_id(search->cgroup)))
        return 1;
    search->cgroup = KERNEL_READ(KERNEL_READ(search->cgroup, cgroup_parent_state), state_cgroup);
    return 0;
}

/* Whether the test names this cgroup or one above it. */
GLOBAL int in_cgroups(const struct filter_test *test, __u64 cgroup)
{
    struct cgroup_search search = {test, cgroup};
    return bpf_loop(MAX_CGROUP_DEPTH, climb_cgroups, &search, 0) < MAX_CGROUP_DEPTH && search.cgroup;
}

struct comm_match {
    const struct filter_test *test;
    const struct task_facts *facts;
    __u64 matched;
};

static long match_comm(__u64 index, struct comm_match *match)
{
    OPAQUE(index);
    __u8 letter = match->facts->comm[index & (COMM_SIZE - 1)];
    if (!letter)
        return 1;
    match->matched = match_letter(match->test, match->matched, letter);
    return 0;
}

GLOBAL int passes_test(const struct filter_test *test, const struct task_facts *facts)
{
    if (!test || !facts)
        return 0;
    __u64 field = test->field;
    OPAQUE(field);
    if (field == FIELD_CGROUP)
        return in_cgroups(test, facts->values[FIELD_CGROUP]);
    if (field < FIELD_CGROUP)
        return in_ranges(test, facts->values[field]);
    if (field == FIELD_VALUE)
        return 0;
    struct comm_match match = {test, facts, 1};
    bpf_loop(COMM_SIZE, match_comm, &match, 0);
    return (match.matched & test->accept) != 0;
}

GLOBAL int passes_tests(const struct task_filter *filter, const struct task_facts *facts)
{
    if (!filter || !facts)
        return 0;
    __u64 results = facts->of_values;
    for (__u64 i = 0; i < MAX_FILTER_TESTS && i < filter->test_count; i++)
        results |= (__u64)(passes_test(&filter->tests[i], facts) & 1) << i;
    OPAQUE(results);
    return filter->truth[results & ((1 << MAX_FILTER_TESTS) - 1)] >> (results >> MAX_FILTER_TESTS & 1) & 1;
}

static __always_inline __u32 target_flags(__u32 id)
{
    __u32 *flags = bpf_map_lookup_elem(&targets, &id);
    return flags ? *flags : 0;
}

/* Decided from the task's ids alone, before anything else of it is read. */
static __always_inline int is_target(const struct shared *common, struct task_struct *task)
{
    __u32 pid = pid_of(task);
    if (!pid)
        return 0;
    return common->all || target_flags(pid) & TARGET_PROCESS ||
           (common->threads && target_flags(tid_of(task)) & TARGET_THREAD) ||
           (common->cgroups && in_cgroups(&common->target_cgroups, cgroup_of(task)));
}

/* A filter that tests values waits for a `work` that has them, and any other runs without one. */
static __always_inline int passes_filter(const struct shared *common, struct task_struct *task, __u32 cpu,
                                         int in_kernel, struct scratch *work)
{
    __u32 which = common->filter;
    const struct task_filter *filter = which == 1 ? &common->filters[0] : &common->filters[1];
    if (!which || (settings.values && filter->tests_values ? !work : work != NULL))
        return 1;
    struct task_facts facts = {.of_values = work ? test_values(work, filter) : 0};
    facts.values[FIELD_PID] = pid_of(task);
    facts.values[FIELD_TID] = tid_of(task);
    facts.values[FIELD_UID] = uid_of(task);
    facts.values[FIELD_CPU] = cpu;
    facts.values[FIELD_KERNEL] = in_kernel;
    facts.values[FIELD_CGROUP] = cgroup_of(task);
    read_comm(facts.comm, task);
    return passes_tests(filter, &facts);
}
