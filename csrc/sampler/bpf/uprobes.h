/*
 * The kernel's user probes at a set of instructions, which run one program. Defined in tracefs, they are one
 * event that new tasks inherit. Where tracefs is not to be had they are an event each, of one process alone:
 * the kernel would read such an event's path again at each fork, from the target's memory.
 */
#pragma once

#include "base/error.h"
#include "base/file.h"
#include "object/elf/object.h"
#include "sampler/options.h"

struct uprobes {
    int tracefs, program; /* both borrowed; the first may be -1 */
    __u64 cookie;
    bool at_return, is_stale;
    VECTOR(struct uprobe_site {
        int file;
        __u64 offset;
    })
    sites;
    char *path; /* of the first site, for messages */
    VECTOR(struct uprobe_file {
        int fd;
        struct file_identity identity;
    })
    files;
    VECTOR(struct uprobe_event {
        int fd;
        pid_t task; /* 0 if others may have inherited it */
    })
    events;
    int_list links;
    uint64_t event, id; /* in tracefs; 0 until the first task is covered */
};

/* To be closed whatever the result. */
int uprobes_init(struct uprobes *set, const struct probe *probe, int tracefs, int program,
                 struct error *error);
/* Arms them in a task, or in every process if it is -1. Fails with ESRCH if the task is gone. */
int uprobes_cover(struct uprobes *set, pid_t task, bool inherit, struct error *error);
/* Closes the events that only this task had. */
void uprobes_forget(struct uprobes *set, pid_t task);
void uprobes_disarm(struct uprobes *set);
/* Disarms them for good if a file has just been overwritten: their offsets would then lie inside
 * instructions. */
bool uprobes_go_stale(struct uprobes *set);
void uprobes_close(struct uprobes *set);
/* Whether an inherited event stays with its task: see probes.c. */
bool uprobes_stay_with_tasks(void);
