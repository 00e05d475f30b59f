/* A launched command, held before its exec so that events can be attached with no gap. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "base/error.h"

struct child {
    pid_t pid, parent;
    int gate; /* a socket: one byte releases the child, and a failed exec answers with its errno */
    bool released, exited;
    int status; /* as a shell reports it: the exit code, or 128 plus the signal */
    struct rusage usage;
    char name[256], path[PATH_MAX];
};

/* The command is looked up on PATH and never passes through a shell. */
int child_spawn(struct child *child, char *const argv[], struct error *error);
/* Lets it exec, and reports a command that cannot be run. */
int child_release(struct child *child, struct error *error);
/* True once it has exited. A signal does not interrupt a blocking wait. */
bool child_wait(struct child *child, bool block);
/* Ends a child that was never released, and asks a running one to end. Takes a zeroed child too. */
void child_close(struct child *child);
/* Raises this process's limit on descriptors as far as it may. Commands still get the one that it had. */
void child_raise_own_file_limit(void);
/* Looks on PATH, unless the name has a slash. */
bool child_find_program(const char *name, char *path, size_t size);
