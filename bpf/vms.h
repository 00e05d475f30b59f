/* The VMs of a process, as the kernel knows them, and what their walkers add to a sample. */
#pragma once

#include <linux/types.h>

#define MAX_VMS 4 /* in one process */
#define MAX_RUNTIMES 8
#define WAY_BACK (MAX_RUNTIMES + 1)      /* in a table of walkers, the program that they follow */
#define FOR_KERNEL_FRAMES (WAY_BACK + 1) /* and in that of events, on_tick */
#define MAX_VM_SETTINGS 256
#define VM_SETTINGS_WORDS 32

enum vm_flag {
    VM_WALKS_GENERATED_CODE = 1 << 0, /* frame pointers are no guide through it, so the native walk stops */
    VM_ALWAYS_WALKED = 1 << 1,        /* its walker wants every native frame, and so comes last */
    VM_STEPS = 1 << 2,                /* its walker adds native frames, and so comes first */
};

/* One copy of a runtime's code in a process. */
struct vm_place {
    __u64 interpreter; /* the function that runs bytecode */
    __u32 interpreter_size;
    __u32 number; /* from 1; only a forked child has the same as another */
    __u16 runtime, flags;
    __u32 settings; /* an index into the shared table of them */
};

/* Whatever a walker has to know of a VM's build, such as the offsets of fields. */
struct vm_settings {
    __u64 words[VM_SETTINGS_WORDS];
};

/* Followed by words that only the VM's runtime understands. */
struct section_header {
    __u32 vm; /* its number */
    __u32 word_count;
};
