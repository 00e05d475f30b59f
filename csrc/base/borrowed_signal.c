#include "base/borrowed_signal.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#define MAX_LISTENERS 1024

/* A signal's handler belongs to the whole process, so this list of those who share it must too. */
static struct listener {
    atomic_int thread; /* 0 if it is free */
    atomic_bool is_hearing;
    signal_hearer *hear;
    void *context;
} listeners[MAX_LISTENERS];
static pthread_mutex_t listeners_lock = PTHREAD_MUTEX_INITIALIZER;

static void on_signal(int number, siginfo_t *info, void *interrupted)
{
    (void)number;
    int saved_errno = errno;
    pid_t thread = gettid();
    for (struct listener *listener = listeners; listener < listeners + MAX_LISTENERS; listener++) {
        if (listener->thread != thread)
            continue;
        listener->is_hearing = true;
        if (listener->thread == thread) /* another thread may be closing it */
            listener->hear(listener->context, info, interrupted);
        listener->is_hearing = false;
    }
    errno = saved_errno;
}

static bool borrow_signal(pid_t thread)
{
    struct sigaction current, ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigset_t blocked;
    sigfillset(&ours.sa_mask);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if ((thread == gettid() && sigismember(&blocked, BORROWED_SIGNAL)) ||
        sigaction(BORROWED_SIGNAL, NULL, &current) < 0)
        return false;
    return current.sa_sigaction == on_signal ||
           (current.sa_handler == SIG_DFL && sigaction(BORROWED_SIGNAL, &ours, NULL) == 0);
}

static void return_signal(void)
{
    struct sigaction current;
    for (size_t i = 0; i < MAX_LISTENERS; i++) {
        if (listeners[i].thread)
            return;
    }
    if (sigaction(BORROWED_SIGNAL, NULL, &current) == 0 && current.sa_sigaction == on_signal)
        sigaction(BORROWED_SIGNAL, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

struct listener *listener_open(pid_t thread, signal_hearer *hear, void *context)
{
    pthread_mutex_lock(&listeners_lock);
    struct listener *listener = listeners;
    while (listener < listeners + MAX_LISTENERS && listener->thread)
        listener++;
    if (listener < listeners + MAX_LISTENERS && borrow_signal(thread)) {
        listener->hear = hear;
        listener->context = context;
        listener->thread = thread;
    } else {
        listener = NULL;
        errno = EBUSY;
    }
    pthread_mutex_unlock(&listeners_lock);
    return listener;
}

void listener_close(struct listener *listener)
{
    if (!listener)
        return;
    pthread_mutex_lock(&listeners_lock);
    listener->thread = 0;
    while (listener->is_hearing)
        sched_yield();
    return_signal();
    pthread_mutex_unlock(&listeners_lock);
}
