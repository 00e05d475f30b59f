/* The registers of a thread that is held, and the system call that it is leaving: all that is the machine's.
 */
#pragma once

#include <sys/user.h>

#include "process/memory.h"
#include "process/task_files.h"

struct registers {
    union {
        struct user_regs_struct user;
        __u64 all[UW_REGISTERS];
    };
};

struct system_call {
    long number;
    uint64_t arguments[PROBE_ARGUMENTS];
    int64_t result;
};

bool registers_read(pid_t tid, struct registers *registers);
/* Whether registers are those of a thread that a system call has just returned to, or is to be made again. */
bool registers_at_call(const __u64 *regs, struct reader *reader);
/* Returns a bit for each register that /proc has told. */
__u64 registers_of_sleeper(const struct task_call *call, __u64 regs[UW_REGISTERS]);
/* Whether an exec has just made them. */
bool registers_are_new(const struct registers *registers);

/* False unless the thread is leaving a call. One of another ABI has no known number. Its first argument needs
 * the next function. */
bool call_read(const struct registers *registers, struct reader *reader, struct system_call *call);
bool call_read_first_argument(pid_t tid, struct system_call *call);
/* Each changes the thread in one step, so that it is sound whenever we may be killed. */
bool call_set_result(pid_t tid, const struct registers *registers, int64_t result);
/* For one that has failed with EINTR. It is not made again if a handler is to run first, as `signal`'s may.
 */
void call_restart(pid_t tid, const struct registers *registers, struct reader *reader, int signal);
/* Makes the thread go on with that call, through a vDSO that lies at `vdso`. It must not return. */
bool call_divert(pid_t tid, const struct registers *registers, uint64_t vdso, const struct system_call *call);
