#include "stop/stop.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/table.h"
#include "process/memory.h"
#include "process/task_files.h"

#define TRACER_READINGS 20

static long yama_scope(void)
{
    char *text = file_read_all("/proc/sys/kernel/yama/ptrace_scope", 16, NULL);
    long scope = text ? strtol(text, NULL, 10) : 0;
    free(text);
    return scope;
}

int stop_check_machine(struct error *error)
{
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, getpid(), NULL, &info) < 0 && errno != ESRCH)
        return error_set(error, EPERM, "ptrace is not allowed: a container's seccomp profile must allow it");
    return 0;
}

static int explain_refusal(pid_t pid, bool awaits_exec, struct error *error)
{
    long scope = yama_scope();
    struct task_stat stat;
    if (scope > 2)
        return error_set(error, EPERM, "ptrace is off until the next boot: kernel.yama.ptrace_scope is 3");
    if (scope == 2)
        return error_set(
            error, EPERM,
            "ptrace needs root or CAP_SYS_PTRACE here, or: sudo sysctl kernel.yama.ptrace_scope=1");
    if (awaits_exec)
        return 0;
    /* These addresses are shown to whoever may read the process, which Yama does not restrict. */
    bool is_ours = task_read_stat_of(pid, &stat) && stat.program.stack;
    if (is_ours && scope == 1)
        return error_set(
            error, EPERM,
            "cannot trace process %d, since prof did not start it: let prof launch it, or run as root "
            "or with CAP_SYS_PTRACE, or: sudo sysctl kernel.yama.ptrace_scope=0",
            pid);
    if (is_ours)
        return error_set(error, EPERM,
                         "cannot read the memory of process %d: a container's seccomp profile must allow "
                         "process_vm_readv",
                         pid);
    return error_set(
        error, EPERM,
        "cannot trace process %d: it is another user's, or setuid, or has changed its user; run as "
        "root or with CAP_SYS_PTRACE",
        pid);
}

int stop_check_thread(pid_t pid, pid_t tid, bool awaits_exec, struct error *error)
{
    /* This takes the same rights as ptrace. */
    struct reader reader = {.pid = tid, .thread = -1};
    if (reader_read(&reader, 0, &(char){0}, 1) < 0 && (errno == EPERM || errno == ENOSYS))
        return explain_refusal(pid, awaits_exec, error);
    /* Another profiler's stop passes. */
    struct task_files files = task_files_of(pid, tid);
    struct task_status status;
    for (int i = 0; i < TRACER_READINGS; i++) {
        if (!task_read_status(&files, &status) || !status.tracer)
            return 0;
        usleep(1000);
    }
    struct task_stat tracer = {0};
    task_read_stat_of(status.tracer, &tracer);
    return error_set(
        error, EPERM,
        "cannot trace process %d, since %s (process %d) does: detach that debugger; only recording "
        "with BPF, as root, can do without",
        pid, tracer.comm, status.tracer);
}

int stop_request(struct stop *stop)
{
    if (ptrace(PTRACE_SEIZE, stop->tid, NULL, NULL) < 0)
        return errno;
    ptrace(PTRACE_INTERRUPT, stop->tid, NULL, NULL);
    return 0;
}

bool stop_has_come(void *stop)
{
    return ptrace(PTRACE_GETSIGINFO, ((struct stop *)stop)->tid, NULL, &(siginfo_t){0}) == 0;
}

/* A thread that execs takes the id of its process. */
static enum stop_state follow_exec(struct stop *stop)
{
    struct task_files files = task_files_of(stop->pid, stop->pid);
    struct task_status status;
    if (stop->tid == stop->pid || !task_read_status(&files, &status) || status.tracer != gettid())
        return STOP_OVER;
    stop->tid = stop->pid;
    ptrace(PTRACE_INTERRUPT, stop->tid, NULL, NULL); /* the first may have come too late for the old id */
    return STOP_AWAITED;
}

/* No wait takes a stop's report, so the kernel still has its signal to deliver if we are killed. */
enum stop_state stop_poll(struct stop *stop)
{
    siginfo_t info = {0};
    if (ptrace(PTRACE_GETSIGINFO, stop->tid, NULL, &info) == 0) {
        stop->signal = info.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_signo;
        return registers_read(stop->tid, &stop->registers) ? STOP_HELD : STOP_AWAITED;
    }
    if (waitid(P_PID, (id_t)stop->tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
        return follow_exec(stop);
    if (info.si_code != CLD_EXITED && info.si_code != CLD_KILLED && info.si_code != CLD_DUMPED)
        return STOP_AWAITED;
    /* Its parent hears of its exit only once we have. */
    if (stop->tid != stop->pid || !stop->is_reaped_by_us)
        waitid(P_PID, (id_t)stop->tid, &info, WEXITED | WNOHANG | __WALL);
    return STOP_OVER;
}

enum stop_state stop_release(struct stop *stop)
{
    void *signal = table_pointer((uint64_t)stop->signal);
    return ptrace(PTRACE_DETACH, stop->tid, NULL, signal) == 0 ? STOP_OVER : STOP_AWAITED;
}
