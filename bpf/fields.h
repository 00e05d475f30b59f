/*
 * The fields of kernel structures that the programs read. User space finds their offsets in the kernel's BTF,
 * by following each path from a task or the structure that it names, and sets them as constants. That takes 2
 * ms, where libbpf's relocations took 55 ms and 11 MB to copy and search all of the kernel's types.
 */
#pragma once

#include <linux/types.h>

#if defined(__x86_64__)
#define THREAD_POINTER_PATH "thread.fsbase"
#else
#define THREAD_POINTER_PATH "thread.uw.tp_value"
#endif

typedef struct {
    char bytes[16];
} sixteen_bytes;

/* Name, type and path. An offset counts from the last pointer of its path; of an array, the first item is
 * meant. */
#define KERNEL_FIELDS(FIELD)                                                                                 \
    FIELD(task_state, __u32, "__state")                                                                      \
    FIELD(task_flags, __u32, "flags")                                                                        \
    FIELD(task_pid, __u32, "pid")                                                                            \
    FIELD(task_tgid, __u32, "tgid")                                                                          \
    FIELD(task_voluntary_switches, __u64, "nvcsw")                                                           \
    FIELD(task_forced_switches, __u64, "nivcsw")                                                             \
    FIELD(task_policy, __u32, "policy")                                                                      \
    FIELD(task_cpu_time, __u64, "se.sum_exec_runtime")                                                       \
    FIELD(task_earlier_cpu_time, __u64, "se.prev_sum_exec_runtime")                                          \
    FIELD(task_start_time, __u64, "start_time")                                                              \
    FIELD(task_exec_id, __u64, "self_exec_id")                                                               \
    FIELD(task_comm, char, "comm")                                                                           \
    FIELD(task_thread_pointer, __u64, THREAD_POINTER_PATH)                                                   \
    FIELD(task_leader, __u64, "group_leader")                                                                \
    FIELD(task_cred, __u64, "real_cred")                                                                     \
    FIELD(cred_uid, __u32, "real_cred.uid.val")                                                              \
    FIELD(task_mm, __u64, "mm")                                                                              \
    FIELD(mm_start_code, __u64, "mm.start_code")                                                             \
    FIELD(mm_start_stack, __u64, "mm.start_stack")                                                           \
    FIELD(area_file, __u64, "vm_area_struct:vm_file")                                                        \
    FIELD(mm_start_brk, __u64, "mm.start_brk")                                                               \
    FIELD(mm_brk, __u64, "mm.brk")                                                                           \
    FIELD(task_ids, __u64, "thread_pid")                                                                     \
    FIELD(ids_level, __u32, "thread_pid.level")                                                              \
    FIELD(ids_numbers, sixteen_bytes, "thread_pid.numbers")                                                  \
    FIELD(ids_number, __u32, "thread_pid.numbers.nr")                                                        \
    FIELD(ids_namespace, __u64, "thread_pid.numbers.ns")                                                     \
    FIELD(namespace_inode, __u32, "thread_pid.numbers.ns.ns.inum")                                           \
    FIELD(task_cgroups, __u64, "cgroups")                                                                    \
    FIELD(cgroups_default, __u64, "cgroups.dfl_cgrp")                                                        \
    FIELD(cgroup_node, __u64, "cgroups.dfl_cgrp.kn")                                                         \
    FIELD(node_id, __u64, "cgroups.dfl_cgrp.kn.id")                                                          \
    FIELD(cgroup_parent_state, __u64, "cgroups.dfl_cgrp.self.parent")                                        \
    FIELD(state_cgroup, __u64, "cgroups.dfl_cgrp.self.parent.cgroup")

/* A kernel for a single CPU lacks the first two, and one without user probes the rest. They then read as
 * zero. */
#define OPTIONAL_KERNEL_FIELDS(FIELD)                                                                        \
    FIELD(task_on_cpu, __u8, "on_cpu")                                                                       \
    FIELD(task_last_cpu, __u32, "wake_cpu")                                                                  \
    FIELD(task_probed, __u64, "utask")                                                                       \
    FIELD(probed_address, __u64, "utask.vaddr")                                                              \
    FIELD(probed_copy, __u64, "utask.xol_vaddr")                                                             \
    FIELD(probed_returns, __u64, "utask.return_instances")                                                   \
    FIELD(return_stack, __u64, "utask.return_instances.stack")                                               \
    FIELD(return_address, __u64, "utask.return_instances.orig_ret_vaddr")                                    \
    FIELD(return_next, __u64, "utask.return_instances.next")                                                 \
    FIELD(mm_probe_area, __u64, "mm.uprobes_state.xol_area")                                                 \
    FIELD(probe_area_address, __u64, "mm.uprobes_state.xol_area.vaddr")

#define FIELD_ABSENT 0xffffffffU

struct kernel_offsets {
#define OFFSET(name, type, path) __u32 name;
    KERNEL_FIELDS(OFFSET)
    OPTIONAL_KERNEL_FIELDS(OFFSET)
#undef OFFSET
};
