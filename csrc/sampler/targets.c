#include "sampler/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/snapshot.h"
#include "process/tasks.h"
#include "runtime/expect.h"

#define MAX_ATTACH_ROUNDS 8
#define MAX_THREAD_EVENTS 8192

struct adding {
    struct targets *targets;
    struct session_parts *parts;
    struct backend *backend;
    struct error *error;
};

static int attach_thread(const struct adding *adding, pid_t pid, pid_t tid, bool sampled, bool alone)
{
    enum { FOLLOWED = 1, SAMPLED };
    struct table *attached = &adding->targets->attached;
    uint64_t before = table_get(attached, (uint64_t)tid);
    if (before == SAMPLED || (before && !sampled) || tid == adding->parts->drain_tid)
        return 0;
    struct subject subject = {SUBJECT_THREAD, pid, tid, alone, -1};
    bool is_watched =
        before || adding->targets->is_crowded || adding->parts->options.backend == BACKEND_PTRACE;
    if ((!is_watched && event_set_attach(&adding->parts->changes.events, tid, -1, adding->error) < 0) ||
        (sampled && adding->backend->add(adding->backend, &subject, adding->error) < 0))
        return adding->error->code == ESRCH ? 0 : -1; /* it has just exited */
    return table_put(attached, (uint64_t)tid, sampled ? SAMPLED : FOLLOWED) ? 1
                                                                            : error_no_memory(adding->error);
}

/*
 * Watching a thread's changes takes a descriptor on each CPU. Where that is too many, the privileges of the
 * BPF back end allow one event on each CPU to serve for all.
 */
static int make_room(const struct adding *adding, size_t threads)
{
    struct session_parts *parts = adding->parts;
    struct targets *targets = adding->targets;
    size_t needed = (targets->attached.count + threads) * parts->cpus.count;
    struct rlimit limit;
    if (parts->options.backend != BACKEND_BPF || targets->is_crowded ||
        (needed <= MAX_THREAD_EVENTS && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         needed <= limit.rlim_cur / 2))
        return 0;
    if (event_set_attach(&parts->changes.events, -1, -1, adding->error) < 0)
        return -1;
    targets->is_crowded = true;
    parts->changes.skips_strangers = !targets->endless;
    return 0;
}

/* Samples one thread of a process, or all if `only` is 0. Any of them can change its mappings. */
static int attach_threads(const struct adding *adding, pid_t pid, pid_t only)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    bool alone = only || !adding->parts->options.follow;
    /* A thread that we have not reached yet may start another, which inherits nothing. */
    int added = 1;
    for (int round = 0; added > 0 && round < MAX_ATTACH_ROUNDS; round++) {
        int_list tids = {0};
        added = file_list_ids(path, &tids) || errno == ENOENT || errno == ESRCH
                    ? 0
                    : error_errno(adding->error, "cannot list the threads of process %d", pid);
        if (round == 0 && added == 0)
            added = make_room(adding, tids.count);
        for (size_t i = 0; i < tids.count && added >= 0; i++) {
            int result = attach_thread(adding, pid, tids.items[i], !only || tids.items[i] == only, alone);
            added = result < 0 ? -1 : added + result;
        }
        free(tids.items);
    }
    return added < 0 ? -1 : 0;
}

static int watch(const struct adding *adding, pid_t id, bool is_thread)
{
    struct watched watched = {id, is_thread ? -1 : (int)syscall(SYS_pidfd_open, id, 0)};
    struct epoll_event wanted = {.events = EPOLLIN | EPOLLET, .data.u32 = WAKE_FOR_EXIT};
    if (watched.fd >= 0 && epoll_ctl(adding->parts->epoll, EPOLL_CTL_ADD, watched.fd, &wanted) < 0)
        file_close(&watched.fd);
    if (vector_push(&adding->targets->watched, watched))
        return 0;
    file_close(&watched.fd);
    return error_no_memory(adding->error);
}

static int add_task(const struct adding *adding, const struct target *target)
{
    struct drain *drain = &adding->parts->drain;
    bool is_thread = target->kind == TARGET_TID;
    pid_t id = target->kind == TARGET_SELF ? getpid() : target->id, pid = process_of_thread(id);
    if (!pid && errno != ENOENT && errno != ESRCH)
        return error_errno(adding->error, "cannot read /proc/%d", id);
    if (!pid)
        return error_set(adding->error, ESRCH, "there is no %s %d", is_thread ? "thread" : "process", id);
    if (pid != id && !is_thread)
        return error_set(adding->error, EINVAL,
                         "%d is a thread of process %d: give that process, or record this as a tid", id, pid);
    struct process *process = processes_find(&drain->processes, pid);
    if (!process && !(process = processes_add(&drain->processes, pid)))
        return error_no_memory(adding->error);
    process->awaits_exec = target->kind == TARGET_COMMAND;
    /* Events first and /proc second, so that no mapping falls between them. */
    if (attach_threads(adding, pid, is_thread ? id : 0) < 0)
        return -1;
    if (process->awaits_exec && drain->options->runtime)
        expect_command(&drain->vms, &drain->processes.images, target->path, target->arguments);
    if (!process->awaits_exec && (errno = process_snapshot(&drain->processes, process)))
        return error_errno(adding->error, "cannot read the mappings of process %d%s", pid,
                           errno == EACCES ? " (another user's needs root or CAP_SYS_PTRACE)" : "");
    struct subject subject = {SUBJECT_PROCESS, pid, pid, false, -1};
    if (!is_thread && adding->parts->options.follow &&
        adding->backend->add(adding->backend, &subject, adding->error) < 0)
        return -1;
    if (pid == getpid())
        drain->own_pid = pid;
    return watch(adding, id, is_thread);
}

static void snapshot_machine(struct processes *processes)
{
    int_list pids = {0};
    file_list_ids("/proc", &pids);
    for (size_t i = 0; i < pids.count; i++)
        processes_get(processes, pids.items[i]);
    free(pids.items);
}

/* A cgroup's own members are read now; those of its descendants when they are first sampled. */
static void snapshot_cgroup(struct processes *processes, int folder)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d/cgroup.procs", folder);
    char *text = file_read_all(path, 1 << 24, NULL), *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));) {
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        if (pid > 0) /* 0 is one outside our PID namespace */
            processes_get(processes, pid);
    }
    free(text);
}

static int add_wide(const struct adding *adding, int cgroup)
{
    struct session_parts *parts = adding->parts;
    struct subject subject = {.kind = cgroup < 0 ? SUBJECT_ALL : SUBJECT_CGROUP, .cgroup = cgroup};
    if (parts->options.backend == BACKEND_PTRACE)
        return error_set(adding->error, EPERM,
                         "a cgroup or the whole machine needs the BPF or the perf back end");
    if (event_set_attach(&parts->changes.events, -1, cgroup, adding->error) < 0 ||
        hotplug_watch(&parts->hotplug, &parts->cpus, adding->error) < 0)
        return -1;
    if (cgroup >= 0)
        snapshot_cgroup(&parts->drain.processes, cgroup);
    else
        snapshot_machine(&parts->drain.processes);
    parts->changes.skips_strangers = false;
    adding->targets->endless = true;
    adding->targets->all |= cgroup < 0;
    return adding->backend->add(adding->backend, &subject, adding->error);
}

static int add_cgroup(const struct adding *adding, const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs system;
    if (folder < 0)
        return error_errno(adding->error, "cannot open the cgroup %s", path);
    if (!vector_push(&adding->targets->cgroups, folder)) {
        file_close(&folder);
        return error_no_memory(adding->error);
    }
    if (fstatfs(folder, &system) < 0 || system.f_type != CGROUP2_SUPER_MAGIC)
        return error_set(adding->error, EINVAL, "%s is not a cgroup of version 2", path);
    return add_wide(adding, folder);
}

int targets_add(struct targets *targets, struct session_parts *parts, struct backend *backend,
                const struct target *target, struct error *error)
{
    const struct adding adding = {targets, parts, backend, error};
    if (targets->all)
        return 0;
    int result = target->kind == TARGET_ALL      ? add_wide(&adding, -1)
                 : target->kind == TARGET_CGROUP ? add_cgroup(&adding, target->path)
                                                 : add_task(&adding, target);
    targets->any |= result == 0;
    return result;
}

static bool is_gone(const struct watched *watched)
{
    if (watched->fd >= 0)
        return poll(&(struct pollfd){.fd = watched->fd, .events = POLLIN}, 1, 0) > 0;
    /* A launched command stays, as a zombie, until the script learns from us that it has exited. */
    siginfo_t exit = {0};
    if (waitid(P_PID, (id_t)watched->id, &exit, WEXITED | WNOHANG | WNOWAIT) == 0)
        return exit.si_pid && exit.si_code != CLD_TRAPPED;
    return kill(watched->id, 0) < 0 && errno == ESRCH;
}

bool targets_are_gone(struct targets *targets)
{
    while (targets->watched.count && is_gone(&targets->watched.items[targets->watched.count - 1]))
        file_close(&targets->watched.items[--targets->watched.count].fd);
    return targets->any && !targets->endless && !targets->watched.count;
}

void targets_close(struct targets *targets)
{
    for (size_t i = 0; i < targets->watched.count; i++)
        file_close(&targets->watched.items[i].fd);
    for (size_t i = 0; i < targets->cgroups.count; i++)
        file_close(&targets->cgroups.items[i]);
    free(targets->watched.items);
    free(targets->cgroups.items);
    table_clear(&targets->attached);
}
