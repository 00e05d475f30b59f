/*
 * SIGURG, which does nothing by default, for threads that sample themselves. It is borrowed only from a host
 * that does not use it, and only while some thread listens.
 */
#pragma once

#include <signal.h>
#include <ucontext.h>

#define BORROWED_SIGNAL SIGURG

struct listener;

typedef void signal_hearer(void *context, const siginfo_t *info, const ucontext_t *interrupted);

/* NULL, with errno set, if the host handles the signal or the caller blocks it, or too many are listening. */
struct listener *listener_open(pid_t thread, signal_hearer *hear, void *context);
/* Returns when its function is no longer running. Takes NULL too. */
void listener_close(struct listener *listener);
