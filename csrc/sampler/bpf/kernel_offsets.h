/* Where the running kernel keeps the fields that the BPF programs read. */
#pragma once

#include "base/error.h"
#include "fields.h"

#define KERNEL_TYPES_PATH "/sys/kernel/btf/vmlinux"

/* Reads only the start of that file: the types around a task are among the kernel's first. */
int kernel_offsets_read(struct kernel_offsets *offsets, struct error *error);
