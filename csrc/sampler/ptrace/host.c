#include "sampler/ptrace/host.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define STACK_SIZE (1 << 20)
#define ALARM_NS (200 * NS_PER_MS)

/* The C library's other name for it, which sanitizers do not take for a fork. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);

void host_init(struct host *host)
{
    sigset_t blocked;
    int terminal = open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    host->pid = getpid();
    host->group = terminal >= 0 ? getpgrp() : 0;
    host->blocks_sigchld = sigismember(&blocked, SIGCHLD);
    host->has_alarm = timer_create(CLOCK_MONOTONIC,
                                   &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT},
                                   &host->alarm) == 0;
    file_close(&terminal);
}

static sigset_t mask_sigchld(int how)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGCHLD);
    pthread_sigmask(how, &one, NULL);
    return one;
}

bool host_heeds_sigchld(const struct host *host)
{
    struct sigaction action;
    bool heeds = host->blocks_sigchld || sigaction(SIGCHLD, NULL, &action) < 0 ||
                 (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN);
    mask_sigchld(heeds ? SIG_BLOCK : SIG_UNBLOCK);
    return heeds;
}

/* A wait could last for ever. After a yield or a sleep the scheduler would keep us from the CPU for a slice.
 */
void host_await_stop(bool heeds_sigchld, bool (*has_come)(void *), void *argument, uint64_t longest_ns)
{
    sigset_t one = mask_sigchld(SIG_BLOCK);
    if (heeds_sigchld)
        sched_yield();
    else if (!has_come(argument))
        sigtimedwait(&one, NULL, &(struct timespec){.tv_nsec = (long)longest_ns});
    mask_sigchld(heeds_sigchld ? SIG_BLOCK : SIG_UNBLOCK);
}

bool host_run_apart(struct host *host, int (*run)(void *), void *argument)
{
    if (!host->stack && !(host->stack = malloc(STACK_SIZE)))
        return false;
    /* It has this thread's own variables, and exits with no signal. */
    pid_t pid = __clone(run, (char *)host->stack + STACK_SIZE,
                        CLONE_VM | CLONE_FILES | CLONE_FS | CLONE_VFORK, argument);
    if (pid > 0)
        waitpid(pid, NULL, __WCLONE);
    return pid > 0;
}

void host_set_alarm(struct host *host, pid_t group)
{
    /* A shell stops and continues a job as a whole, and would leave alone one that it saw running. */
    if (host->has_alarm && group != host->group) {
        timer_settime(host->alarm, 0, &(struct itimerspec){{0, ALARM_NS}, {0, ALARM_NS}}, NULL);
        host->is_alarm_set = true;
    }
}

void host_clear_alarm(struct host *host)
{
    if (host->is_alarm_set)
        timer_settime(host->alarm, 0, &(struct itimerspec){0}, NULL);
    host->is_alarm_set = false;
}

void host_free(struct host *host)
{
    if (host->has_alarm)
        timer_delete(host->alarm);
    free(host->stack);
}
