/*
 * The kernel's user probes at a set of instructions of one file, which run one program. Defined in tracefs,
 * they are one event that new tasks inherit. Where tracefs is not to be had they are an event each, of one
 * process alone: the kernel would read such an event's path again at each fork, from the target's memory.
 */
#pragma once

#include "base/error.h"
#include "base/file.h"
#include "object/elf/object.h"
#include "sampler/options.h"

/* What a set is made from. The descriptors are borrowed. */
struct uprobes_plan {
    unsigned number;
    int tracefs; /* may be -1 */
    int program, site_table;
    bool is_end, at_return;
};

struct uprobes {
    struct uprobes_plan plan;
    bool is_stale;
    int file; /* held, since an offset is right only for the very file that it was found in */
    struct file_identity identity;
    char *path; /* for messages */
    VECTOR(struct uprobe_site {
        __u64 offset;
        __u64 semaphore;
        unsigned turns;
    })
    sites;
    VECTOR(struct uprobe_event {
        int fd;
        pid_t task; /* 0 if others may have inherited it */
    })
    events;
    int_list links;
    uint64_t event, id; /* in tracefs; 0 until the first task is covered */
};

/* To be closed whatever the result. */
int uprobes_init(struct uprobes *set, struct uprobes_plan plan, const char *path, struct error *error);
/* Whether the program could tell a probe at that offset from those that the set has. */
bool uprobes_have_room(const struct uprobes *set, __u64 offset);
/* Only before they are armed, and where they have room. */
int uprobes_add(struct uprobes *set, const struct site *place, __u32 cookie, struct error *error);
/* Arms them in a task, or in every process if it is -1. Fails with ESRCH if the task is gone. */
int uprobes_cover(struct uprobes *set, pid_t task, bool inherit, struct error *error);
/* Closes the events that only this task had. */
void uprobes_forget(struct uprobes *set, pid_t task);
void uprobes_disarm(struct uprobes *set);
/* Disarms them for good if their file has just been overwritten: their offsets would then lie inside
 * instructions. */
bool uprobes_go_stale(struct uprobes *set);
void uprobes_close(struct uprobes *set);
/* The kernel waits long for each, and less if they wait side by side. */
void uprobes_close_all(struct uprobes *sets, size_t count);
/* Whether an inherited event stays with its task: see probes.c. */
bool uprobes_stay_with_tasks(void);
