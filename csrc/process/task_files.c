#include "process/task_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define NS_PER_TICK (10 * NS_PER_MS) /* of /proc, on every architecture that prof runs on */
#define PF_FORKNOEXEC 0x40
#define STAT_FIELDS 48

struct task_files task_files_of(pid_t pid, pid_t tid)
{
    return (struct task_files){pid, tid, .fds = {-1, -1, -1, -1, -1}};
}

void task_files_close(struct task_files *files)
{
    for (int i = 0; i < TASK_FILE_COUNT; i++)
        file_close(&files->fds[i]);
}

static bool read_text(struct task_files *files, enum task_file file, char *text, size_t size)
{
    static const char *const names[] = {"status", "schedstat", "stat", "syscall", "sched"};
    int *fd = &files->fds[file];
    bool keeps = files->stay_open;
    if (*fd < 0) {
        if (files->pid)
            snprintf(text, size, "/proc/%d/task/%d/%s", files->pid, files->tid, names[file]);
        else
            snprintf(text, size, "/proc/%d/%s", files->tid, names[file]);
        *fd = open(text, O_RDONLY | O_CLOEXEC);
        struct rlimit limit;
        keeps = keeps && getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)*fd < limit.rlim_cur / 2;
    }
    ssize_t got = *fd < 0 ? -1 : pread(*fd, text, size - 1, 0);
    if (!keeps)
        file_close(fd);
    text[got > 0 ? got : 0] = '\0';
    return got >= 0;
}

/* The fields come in a fixed order, so each search goes on from the last. 0 for one that is not there. */
static uint64_t next_field(const char **at, const char *name, int base)
{
    const char *found = strstr(*at, name);
    *at = found ? found + strlen(name) : *at;
    return found ? strtoull(*at, NULL, base) : 0;
}

bool task_read_status(struct task_files *files, struct task_status *status)
{
    char text[16 << 10];
    const char *at = text;
    if (!read_text(files, TASK_STATUS, text, sizeof text))
        return false;
    next_field(&at, "\nState:\t", 10);
    status->state = *at;
    status->tracer = (pid_t)next_field(&at, "\nTracerPid:", 10);
    status->uid = (uint32_t)next_field(&at, "\nUid:", 10);
    status->code_size = next_field(&at, "\nVmExe:", 10);
    status->code_size += next_field(&at, "\nVmLib:", 10);
    status->pending = next_field(&at, "\nSigPnd:", 16);
    status->pending |= next_field(&at, "\nShdPnd:", 16);
    status->blocked = next_field(&at, "\nSigBlk:", 16);
    status->ignored = next_field(&at, "\nSigIgn:", 16);
    status->handled = next_field(&at, "\nSigCgt:", 16);
    status->voluntary = next_field(&at, "\nvoluntary_ctxt_switches:", 10);
    status->involuntary = next_field(&at, "\nnonvoluntary_ctxt_switches:", 10);
    return true;
}

bool task_read_stat(struct task_files *files, struct task_stat *stat)
{
    char text[2048];
    if (!read_text(files, TASK_STAT, text, sizeof text))
        return false;
    const char *name = strchr(text, '(');
    char *at = strrchr(text, ')');
    if (!name || at < name || strlen(at) < 3) {
        errno = ESRCH;
        return false;
    }
    *stat = (struct task_stat){.state = at[2]};
    snprintf(stat->comm, COMM_SIZE, "%.*s", (int)(at - name - 1), name + 1);
    uint64_t fields[STAT_FIELDS]; /* numbered as in proc(5) */
    at += 3;
    for (int i = 4; i < STAT_FIELDS; i++)
        fields[i] = strtoull(at, &at, 10);
    stat->parent = (pid_t)fields[4];
    stat->group = (pid_t)fields[5];
    stat->session = (pid_t)fields[6];
    stat->exit_signal = (int)fields[38];
    stat->is_thread = stat->exit_signal == -1;
    stat->has_yet_to_exec = !stat->is_thread && fields[9] & PF_FORKNOEXEC;
    stat->faults = fields[10] + fields[12];
    stat->user_ns = fields[14] * NS_PER_TICK;
    stat->system_ns = fields[15] * NS_PER_TICK;
    stat->children_ns = (fields[16] + fields[17]) * NS_PER_TICK;
    stat->program = (struct program){fields[26] ^ fields[27] << 16, fields[28]};
    stat->heap_start = fields[47];
    stat->cpu = (uint16_t)fields[39];
    return true;
}

bool task_read_stat_of(pid_t id, struct task_stat *stat)
{
    struct task_files files = task_files_of(0, id);
    return task_read_stat(&files, stat);
}

bool task_read_times(struct task_files *files, struct task_times *times)
{
    char text[128], *at = text;
    struct task_stat stat;
    if (read_text(files, TASK_SCHEDSTAT, text, sizeof text)) {
        times->cpu_ns = strtoull(at, &at, 10);
        times->waited_ns = strtoull(at, &at, 10);
        times->runs = strtoull(at, &at, 10);
        times->has_runs = true;
        return true;
    }
    if (errno != ENOENT || !task_read_stat(files, &stat)) /* a kernel may lack CONFIG_SCHED_INFO */
        return false;
    *times = (struct task_times){.cpu_ns = stat.user_ns + stat.system_ns};
    return true;
}

bool task_read_call(struct task_files *files, struct task_call *call)
{
    char text[256], *at;
    if (!read_text(files, TASK_SYSCALL, text, sizeof text))
        return false;
    call->number = strtol(text, &at, 10);
    if (at == text) {
        errno = EAGAIN;
        return false;
    }
    for (int i = 0; call->number >= 0 && i < PROBE_ARGUMENTS; i++)
        call->arguments[i] = strtoull(at, &at, 16);
    call->sp = strtoull(at, &at, 16);
    call->pc = strtoull(at, &at, 16);
    return true;
}

bool task_read_last_run(struct task_files *files, uint64_t *ns)
{
    char text[256],
        *at = read_text(files, TASK_SCHED, text, sizeof text) ? strstr(text, "\nse.exec_start") : NULL;
    if (!at || !(at = strchr(at, ':')))
        return false;
    *ns = strtoull(at + 1, &at, 10) * NS_PER_MS;
    *ns += *at == '.' ? strtoull(at + 1, NULL, 10) : 0;
    return true;
}
