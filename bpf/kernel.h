/* How the programs read the kernel's structures. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "tables.h"

/*
 * A function that the verifier checks once, and of which its callers then know nothing. As a weak one the
 * compiler knows no more, and keeps the tests of its result that the verifier needs.
 */
#define GLOBAL __noinline __weak

#define PF_KTHREAD 0x00200000

const volatile struct settings settings SEC(".rodata.settings") = {};

#define FIELD_TYPE(name, type, path) typedef type name##_type;
KERNEL_FIELDS(FIELD_TYPE)
OPTIONAL_KERNEL_FIELDS(FIELD_TYPE)

/* A field of the structure at an address; zero if it cannot be read. */
#define KERNEL_READ(address, name)                                                                           \
    ({                                                                                                       \
        name##_type value_;                                                                                  \
        bpf_probe_read_kernel(&value_, sizeof value_, (void *)((__u64)(address) + settings.offsets.name));   \
        value_;                                                                                              \
    })
#define OPTIONAL_READ(address, name) (settings.offsets.name == FIELD_ABSENT ? 0 : KERNEL_READ(address, name))
/*
 * A plain load, for a task whose type the verifier knows. Not for pointers: for those it searches all of the
 * kernel's types, which added 19 ms to start-up.
 */
#define TASK_LOAD(task, name) (*(name##_type *)((char *)(task) + settings.offsets.name))

/* The kernel checks the contexts of programs against these names and layouts. */
struct task_struct;

struct perf_sample_context {
    __u64 regs[UW_REGISTERS];
    __u64 period, address;
};

struct task_iterator_context {
    struct {
        struct seq_file *output;
    } * meta;
    struct task_struct *task;
};

/*
 * Keeps the compiler from checking one copy of a value and using another, which the verifier would refuse.
 * Only one bound may be checked after it: two become a check of a difference, which Linux 6.1 does not trace
 * back.
 */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))
