/* Where the running kernel keeps the fields that the BPF programs read. */
#pragma once

#include "base/error.h"
#include "fields.h"

#define KERNEL_TYPES_PATH "/sys/kernel/btf/vmlinux"

/* From a file of BTF, of which only the start is read: the types around a task are among the kernel's first.
 */
int kernel_offsets_read(const char *path, struct kernel_offsets *offsets, struct error *error);
