/* What /proc says of one thread, which is all that is known of it with no perf events and no stop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "wire.h"

enum task_file { TASK_STATUS, TASK_SCHEDSTAT, TASK_STAT, TASK_SYSCALL, TASK_SCHED, TASK_FILE_COUNT };

struct task_files {
    pid_t pid, tid;
    bool stay_open; /* while descriptors are plentiful */
    int fds[TASK_FILE_COUNT];
};

struct task_status {
    char state; /* the letter that ps shows */
    uint32_t uid;
    pid_t tracer;
    uint64_t code_size;                          /* of its process; 0 once it has let go of its memory */
    uint64_t pending, blocked, ignored, handled; /* sets of signals */
    uint64_t voluntary, involuntary;             /* the times that it has left a CPU */
};

/* The CPU time of a thread that is running is as of the last tick. */
struct task_times {
    uint64_t cpu_ns, waited_ns; /* on a CPU, and for one */
    uint64_t runs;              /* the times that it has got one */
    bool has_runs;              /* the kernel counts them */
};

/* Differs between any two execs, unless addresses are not randomized and the program is the same. */
struct program {
    uint64_t code, stack;
};

struct task_stat {
    char comm[COMM_SIZE], state;
    pid_t parent, group, session;
    int exit_signal;
    bool is_thread, has_yet_to_exec;
    uint16_t cpu;
    uint64_t faults, heap_start;
    uint64_t user_ns, system_ns, children_ns; /* in hundredths of a second */
    struct program program;
};

/* Where a thread that is off its CPU entered the kernel. */
struct task_call {
    long number; /* negative if it was no system call */
    uint64_t arguments[PROBE_ARGUMENTS], sp, pc;
};

struct task_files task_files_of(pid_t pid, pid_t tid);
void task_files_close(struct task_files *files);

/* Each is false with errno set. */
bool task_read_status(struct task_files *files, struct task_status *status);
bool task_read_times(struct task_files *files, struct task_times *times);
bool task_read_stat(struct task_files *files, struct task_stat *stat);
/* Fails with EAGAIN if the thread is running. */
bool task_read_call(struct task_files *files, struct task_call *call);
/* When it last ran, on a clock of its CPU's. Not every kernel tells. */
bool task_read_last_run(struct task_files *files, uint64_t *ns);
/* Of any id, with the times of its whole process. */
bool task_read_stat_of(pid_t id, struct task_stat *stat);
