/*
 * The few kernel types that the programs read. libbpf relocates each field to the running kernel's layout.
 * Pointers are followed with BPF_CORE_READ: for a direct load the verifier searches all of the kernel's
 * types, which added 19 ms to start-up.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#include <bpf/bpf_helpers.h>

#include <bpf/bpf_core_read.h>

#include "registers.h"

#define PF_KTHREAD 0x00200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

typedef struct {
    __u32 val;
} kuid_t;

struct cred {
    kuid_t uid;
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct mm_struct {
    unsigned long start_code, start_stack;
    struct uprobes_state uprobes_state;
};

struct return_instance {
    unsigned long stack, orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    unsigned long vaddr, xol_vaddr;
    struct return_instance *return_instances;
};

struct thread_struct {
#if defined(__x86_64__)
    unsigned long fsbase;
#else
    struct {
        unsigned long tp_value;
    } uw;
#endif
};

struct task_struct {
    unsigned int __state, flags;
    int on_cpu, pid, tgid;
    unsigned long nvcsw, nivcsw;
    __u64 start_time, self_exec_id;
    char comm[16];
    const struct cred *real_cred;
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct css_set *cgroups;
    struct uprobe_task *utask;
    struct thread_struct thread;
};

#pragma clang attribute pop

/* These are kernel ABI, and need no relocation. */
struct perf_sample_context {
    __u64 regs[UW_REGISTERS];
    __u64 period;
};

struct task_iterator_context {
    struct {
        struct seq_file *output;
    } * meta;
    struct task_struct *task;
};

/* Keeps the compiler from checking one copy of a value and using another, which the verifier would refuse. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))
