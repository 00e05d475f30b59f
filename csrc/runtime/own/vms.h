/* The VMs of our own process, as a signal handler on one of its threads walks them. */
#pragma once

#include <ucontext.h>

#include "runtime/vms.h"

struct own_vms {
    /* Copies, since the handler cannot look at what the drain thread changes. */
    struct own_vm {
        const struct runtime *runtime;
        struct vm_place place;
        struct vm_settings settings;
        void *workspace;
    } vms[MAX_VMS];
    atomic_size_t count;
    struct address_range stack; /* empty unless the thread itself has set this up */
    struct reader reader;
};

/* On a zeroed struct. */
void own_vms_init(struct own_vms *own, pid_t thread);
/* For the drain's user. A VM is walked from when it is known. */
void own_vms_describe(struct own_vms *own, const struct process_vms *all);
/* For the handler. Returns how many words of sections it has made. */
size_t own_vms_walk(struct own_vms *own, const __u64 *regs, __u64 words[MAX_RUNTIME_WORDS]);
void own_vms_free(struct own_vms *own);

void interrupted_registers(const ucontext_t *context, __u64 regs[UW_REGISTERS]);
