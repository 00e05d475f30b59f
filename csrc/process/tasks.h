/* The lives of processes and threads: how they come to be known, fork, exec and exit. */
#pragma once

#include "process/process.h"

/* Finds a process, or else reads it from /proc, where it may be gone. NULL only when memory runs out. */
struct process *processes_get(struct processes *processes, pid_t pid);
void processes_fork(struct processes *processes, pid_t parent, pid_t parent_tid, pid_t pid, pid_t tid);
void processes_exec(struct processes *processes, pid_t pid);
void processes_exit(struct processes *processes, pid_t pid, pid_t tid, uint64_t time);
/* Forgets the processes that have been gone since before `time`, and the files that only they used. */
void processes_sweep(struct processes *processes, uint64_t time);
