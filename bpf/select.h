/* Which tasks to sample: the targets, then the script's filter. */
#pragma once

#include "maps.h"

#define MAX_NESTING 32

/* What a filter can ask about a task. */
struct task_facts {
    __u64 values[FIELD_COMM]; /* for the cgroup, its kernel address */
    __u8 comm[COMM_SIZE];
};

/* The id in the profiler's PID namespace of a struct pid; 0 if it is not visible there. */
__noinline __u32 local_id(__u64 address)
{
    struct pid *pid = (void *)address;
    struct upid *id = (void *)address + bpf_core_field_offset(pid->numbers);
    __u32 level = BPF_CORE_READ(pid, level);
    for (__u32 i = 1; i <= level && i <= MAX_NESTING; i++) {
        id = (void *)id + bpf_core_type_size(struct upid);
        if (BPF_CORE_READ(id, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(id, nr);
    }
    return 0;
}

static __always_inline __u32 tid_of(struct task_struct *task)
{
    return settings.pid_namespace ? local_id((__u64)BPF_CORE_READ(task, thread_pid)) : (__u32)task->pid;
}

static __always_inline __u32 pid_of(struct task_struct *task)
{
    return settings.pid_namespace ? local_id((__u64)BPF_CORE_READ(task, group_leader, thread_pid))
                                  : (__u32)task->tgid;
}

static __always_inline __u64 cgroup_of(struct task_struct *task)
{
    return (__u64)BPF_CORE_READ(task, cgroups, dfl_cgrp);
}

__noinline int in_ranges(const struct filter_test *test, __u64 value)
{
    for (int i = 0; test && i < MAX_FILTER_RANGES; i++) {
        if (value - test->ranges[i].low < test->ranges[i].count)
            return 1;
    }
    return 0;
}

/* Whether the test names this cgroup or one above it. */
__noinline int in_cgroups(const struct filter_test *test, __u64 address)
{
    struct cgroup *cgroup = (void *)address;
    for (int i = 0; cgroup && i < MAX_NESTING; i++) {
        if (in_ranges(test, BPF_CORE_READ(cgroup, kn, id)))
            return 1;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return 0;
}

__noinline int passes_test(const struct filter_test *test, const struct task_facts *facts)
{
    if (!test || !facts)
        return 0;
    __u64 field = test->field;
    OPAQUE(field);
    if (field == FIELD_CGROUP)
        return in_cgroups(test, facts->values[FIELD_CGROUP]);
    if (field < FIELD_CGROUP)
        return in_ranges(test, facts->values[field]);
    __u32 matched = 1;
    for (int i = 0; i < COMM_SIZE && facts->comm[i]; i++)
        matched = (matched << 1 & test->letters[facts->comm[i]]) | (matched & test->stars);
    return (matched & test->accept) != 0;
}

__noinline int passes_tests(const struct task_filter *filter, const struct task_facts *facts)
{
    if (!filter)
        return 0;
    __u64 results = 0;
    for (__u64 i = 0; i < MAX_FILTER_TESTS && i < filter->test_count; i++)
        results |= (__u64)(passes_test(&filter->tests[i], facts) & 1) << i;
    OPAQUE(results);
    return filter->truth[results & ((1 << MAX_FILTER_TESTS) - 1)];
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

static __always_inline int passes_filter(const struct shared *common, struct task_struct *task, int in_kernel)
{
    __u32 which = common->filter;
    if (!which)
        return 1;
    struct task_facts facts = {0};
    facts.values[FIELD_PID] = pid_of(task);
    facts.values[FIELD_TID] = tid_of(task);
    facts.values[FIELD_UID] = BPF_CORE_READ(task, real_cred, uid.val);
    facts.values[FIELD_CPU] = bpf_get_smp_processor_id();
    facts.values[FIELD_KERNEL] = in_kernel;
    facts.values[FIELD_CGROUP] = cgroup_of(task);
    bpf_core_read_str(facts.comm, COMM_SIZE, &task->comm);
    return passes_tests(which == 1 ? &common->filters[0] : &common->filters[1], &facts);
}
