#include "base/child.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

#define PATIENCE_MS 500

/* A limit belongs to the process, so this cannot be anything but global. */
static struct rlimit first_file_limit;

void child_raise_own_file_limit(void)
{
    if (!first_file_limit.rlim_max && getrlimit(RLIMIT_NOFILE, &first_file_limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){first_file_limit.rlim_max, first_file_limit.rlim_max});
}

/* execvp would hand a file without an interpreter line to the shell. */
bool child_find_program(const char *name, char *path, size_t size)
{
    if (strchr(name, '/'))
        return (size_t)snprintf(path, size, "%s", name) < size;
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/usr/bin:/bin";; at++) {
        int length = (int)strcspn(at, ":");
        struct stat status;
        if ((size_t)snprintf(path, size, "%.*s%s%s", length, at, length ? "/" : "", name) < size &&
            stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return true;
        at += length;
        if (!*at)
            return false;
    }
}

/* The host may have threads, so only async-signal-safe calls are made here. */
static _Noreturn void run_held(int gate, const char *path, char *const argv[])
{
    char go = 0;
    while (read(gate, &go, 1) < 0 && errno == EINTR) {
    }
    if (go) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        if (first_file_limit.rlim_max)
            setrlimit(RLIMIT_NOFILE, &first_file_limit);
        execv(path, argv);
        int code = errno;
        send(gate, &code, sizeof code, MSG_NOSIGNAL);
    }
    _exit(127);
}

int child_spawn(struct child *child, char *const argv[], struct error *error)
{
    *child = (struct child){.gate = -1, .parent = getpid()};
    snprintf(child->name, sizeof child->name, "%s", argv[0]);
    if (!child_find_program(argv[0], child->path, sizeof child->path))
        return error_set(error, ENOENT, "cannot run %s: command not found", argv[0]);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot run %s", argv[0]);
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        run_held(ends[1], child->path, argv);
    }
    file_close(&ends[1]);
    if (pid < 0) {
        file_close(&ends[0]);
        return error_errno(error, "cannot run %s", argv[0]);
    }
    child->pid = pid;
    child->gate = ends[0];
    return 0;
}

int child_release(struct child *child, struct error *error)
{
    int code = 0;
    child->released = true;
    if (send(child->gate, "g", 1, MSG_NOSIGNAL) < 0)
        code = errno;
    while (!code && read(child->gate, &code, sizeof code) < 0 && errno == EINTR) {
    }
    file_close(&child->gate);
    /* One that was killed while it was held has a status to tell, like one killed a moment later. */
    if (!code || code == EPIPE || code == ECONNRESET)
        return 0;
    child_wait(child, true);
    errno = code;
    return error_errno(error, "cannot run %s", child->name);
}

/* Takes no report away: that of a stop by the drain thread holds the signal which it has yet to pass on. */
static bool is_running(pid_t pid)
{
    siginfo_t change = {0};
    return waitid(P_PID, (id_t)pid, &change, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           (!change.si_pid || change.si_code == CLD_TRAPPED);
}

bool child_wait(struct child *child, bool block)
{
    while (!child->exited) {
        int status = 0;
        if (!block && is_running(child->pid))
            break;
        pid_t got = wait4(child->pid, &status, block ? 0 : WNOHANG, &child->usage);
        if (got == 0)
            break;
        if (got < 0 && errno == EINTR)
            continue;
        if (got > 0 && WIFSTOPPED(status)) /* by the drain thread, whose stops the whole process is told of */
            continue;
        child->exited = true;
        /* A host that ignores SIGCHLD or reaps every child leaves no status to read. */
        child->status = got < 0 ? -1 : WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
    return child->exited;
}

void child_close(struct child *child)
{
    if (!child->pid)
        return;
    file_close(&child->gate);
    if (child->parent == getpid()) {
        if (!child_wait(child, false))
            kill(child->pid, child->released ? SIGTERM : SIGKILL);
        for (int waited = 0; !child_wait(child, !child->released) && waited < PATIENCE_MS; waited++)
            usleep(1000);
    }
    child->pid = 0;
}
