/* The targets' tasks and address spaces, as of the last record applied. For one thread at a time. */
#pragma once

#include "process/image.h"
#include "process/memory.h"
#include "process/regions.h"

struct mapping {
    uint64_t start, end;
    uint64_t bias;       /* an address here, less this, is a file address */
    struct image *image; /* NULL for generated code */
    uint32_t since;      /* if it took the place of other code: the first space that has it */
    bool has_own_rules;  /* it is generated code, and rules have been made from what it holds */
    bool is_regex;       /* and that is PCRE's compiled patterns */
    /* Of anonymous code: a file whose own code belongs here, until a sample finds the two to be the same. */
    struct original {
        struct image *image;
        uint64_t bias;
        uint8_t mismatches; /* the copying may have been under way */
        bool is_compared;
    } original;
};

struct thread {
    char comm[COMM_SIZE];
    uint32_t attachment; /* the perf back end's: whose events count for this thread */
    bool is_heir;        /* it descends from a thread that has an attachment */
};

struct process {
    pid_t pid, parent;
    struct processes *owner;
    struct reader reader;
    struct table examined;     /* the unwinder's rules for blocks of generated code, until code is replaced */
    uint32_t regex_frame_size; /* the latest that was read, for when the process has ended */
    VECTOR(struct mapping) mappings; /* sorted */
    regions regions;                 /* only if the owner keeps them */
    uint8_t looks_for_heap;
    struct table threads;
    struct image *generated; /* NULL until it has such code */
    uint64_t version;        /* unique, and new with each change of mappings */
    uint64_t exit_time;      /* of the last thread that exited */
    bool is_gone, has_samples;
    bool is_unread;      /* there was no descriptor to read its mappings with */
    bool has_loose_ends; /* something is to be tried again at the next sweep */
    bool awaits_exec;    /* a launched command that is still a copy of the profiler */
    /* What csrc/runtime keeps: its VMs, if it has any, as of when so many files were known to hold one. */
    void *vms;
    void (*release_vms)(void *vms);
    uint32_t vm_files_seen;
    /* What the BPF back end has told the kernel. The space is 0 if nothing. */
    uint32_t space;
    struct process_key key;
    VECTOR(struct file_mapping) file_mappings;
    struct table uploaded; /* the blocks that lie in none of those */
};

/* Layers above follow along through this. */
struct process_observer {
    void *context;
    /* Its space is about to end: code has been replaced, or the process has. */
    void (*space_ends)(void *context, struct process *process);
    /* It has mapped something. `image` is NULL for generated code. */
    void (*mapped)(void *context, struct process *process, const struct mapped *mapped, struct image *image);
};

/* Zeroed, with an observer, it is ready. */
struct processes {
    struct table by_pid;
    struct images images;
    struct process_observer observer;
    uint64_t last_version;
    uint32_t last_space;
    bool keeps_regions;
};

struct process *processes_find(const struct processes *processes, pid_t pid);
/* Adds a process of which nothing is known, in place of any that had the pid. */
struct process *processes_add(struct processes *processes, pid_t pid);
void processes_remove(struct processes *processes, struct process *process);
void processes_free(struct processes *processes);

/* Gives a new child its parent's mappings. */
void process_inherit(struct process *process, const struct process *parent);
void process_map(struct processes *processes, struct process *process, pid_t tid,
                 const struct mapped *mapped);
/* The same where the caller has the image, which is NULL for generated code. The observer is not told. */
void process_map_image(struct process *process, const struct mapped *mapped, struct image *image);
/* Notes that anonymous code may be a copy of the file of `neighbour`, which is any mapping near it. */
void process_suspect_copy(struct process *process, pid_t tid, uint64_t address,
                          const struct mapped *neighbour);
/* Notes that rules depend on what the generated code at an address holds now. */
void process_note_rules(struct process *process, uint64_t address, bool is_regex);
void process_end_space(struct processes *processes, struct process *process);

/* Adds the thread if it is new. NULL only when memory runs out. */
struct thread *process_thread(struct process *process, pid_t tid);
/* The index of the first mapping that ends after the address. */
size_t process_first_mapping_after(const struct process *process, uint64_t address);
const struct mapping *process_mapping_at(const struct process *process, uint64_t address);
/* The same for an address that has run, whose mapping may now turn out to be a copy of a file. */
const struct mapping *process_code_at(struct process *process, uint64_t address);
