/*
 * What a language runtime supplies. A runtime is a kind of virtual machine, and a VM is one copy of its code
 * in one process. docs/extending.md walks through this file.
 */
#pragma once

#include "object/stack_copy.h"
#include "process/process.h"
#include "runtime/references.h"
#include "runtime/stepping.h"
#include "store/store.h"

struct channel_vm;
struct heap_reading;
struct weaving;

/* What a file has been found to hold. A runtime's own findings follow it, in a larger struct. */
struct vm_file {
    const struct runtime *runtime;
    struct code_range interpreter; /* in file addresses; empty if it was not found */
    const char *problem;           /* why its frames cannot be walked; NULL if they can */
};

struct vm {
    const struct vm_file *file;
    struct process *process;
    struct image *image; /* that holds the file */
    uint64_t bias;
    struct vm_place place;       /* `attach` may set its flags, and empty its interpreter */
    struct vm_settings settings; /* for `attach` to fill, alike in all processes */
    void *state;                 /* the runtime's own */
};

/* A thread at one instant. */
struct thread_view {
    struct reader *reader;
    const __u64 *regs;                    /* as they were interrupted */
    struct stack_copy *stack;             /* NULL to read it through the reader */
    const __u64 *frames, *stack_pointers; /* the native ones, leaf first */
    size_t count;                         /* 0 if they are not known */
    bool is_cut;                          /* they do not reach the root */
};

/* What a VM's walker has added to a sample. */
struct vm_section {
    const __u64 *words;
    size_t count;
};

#define MAX_MENDS 2 /* of one sample */

/* Where the native walk is to start again: it keeps its first frames, and the state describes the next. */
struct restart {
    size_t kept;
    struct unwind_state *state;
};

/*
 * A `workspace` is `workspace_size` bytes that start as zeros and are kept between calls, for one thread at a
 * time. A section that is returned lies in it. Nothing that is read from a target may be trusted.
 */
struct runtime {
    const char *frame_kind;
    const char *instance_label; /* numbers the independent heaps of a process; may be NULL */
    const char *unit_label;     /* names the piece of compiled code that is running; may be NULL */
    size_t workspace_size;

    /* NULL unless the file holds this runtime. It runs on a thread of its own, once for each file. */
    struct vm_file *(*detect)(struct file_search *search);
    /* Whether a library of that name is likely to hold it, so that its walker can be loaded early. May be
     * NULL. */
    bool (*is_library)(const char *name);
    void (*free_file)(struct vm_file *file);

    /* A process has mapped such a file. False when memory runs out. */
    bool (*attach)(struct vm *vm);
    void (*detach)(struct vm *vm);

    /* Does what the BPF program does, for a thread that stands still. Safe in a signal handler. May be NULL.
     */
    struct vm_section (*walk)(void *workspace, const struct vm_place *place,
                              const struct vm_settings *settings, const struct thread_view *thread);
    /* For a thread that has run on since, unless it `is_blocked`: only what the view bears out. May be NULL.
     */
    struct vm_section (*walk_late)(void *workspace, struct vm *vm, const struct thread_view *thread,
                                   bool is_blocked);
    /* Takes a native walk through its generated code, for VM_STEPS. False if the walk is in none of that. */
    bool (*step)(void *workspace, struct vm *vm, struct stepping *stepping);
    /* True if the view's frames went astray in this VM's code, and the section knows better. May be NULL. */
    bool (*mend)(const struct vm *vm, struct vm_section section, const struct thread_view *thread,
                 struct restart *restart);

    /* Of our own process: the addresses of the coroutines in a section, innermost first. May be NULL. */
    size_t (*list_coroutines)(struct vm_section section, uint64_t *addresses, size_t most);

    /* Names a section's frames, and gives each its place in the native stack: see weave.h. */
    void (*name)(void *workspace, struct vm *vm, struct vm_section section, struct weaving *weaving);

    /* Gives a VM its walker in csrc/preload. May be NULL: each allocation under it then costs a probe. */
    void (*introduce)(const struct vm *vm, struct channel_vm *introduced);

    const struct heap_reading *heaps; /* may be NULL */
    /* The symbol of its own allocator, and where that is in a file that was stripped of it. Both may be NULL.
     */
    const char *allocator;
    uint64_t (*find_allocator)(struct object *object);
};
