/* Keeps the stops from troubling the process that prof is in, and that process from prolonging them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

struct host {
    pid_t pid, group; /* the latter is 0 without a terminal */
    bool blocks_sigchld;
    bool has_alarm, is_alarm_set;
    timer_t alarm;
    void *stack;
};

/* On a zeroed struct, by the script's thread. */
void host_init(struct host *host);
/*
 * For the drain thread. The kernel sends a tracer's process SIGCHLD for each stop. True if the host would
 * notice; if not, this has the signal dropped before it can wake any thread.
 */
bool host_heeds_sigchld(const struct host *host);
/* Gives up the CPU until a thread that we trace stops, unless `has_come` says so first, or the time is up. */
void host_await_stop(bool heeds_sigchld, bool (*has_come)(void *), void *argument, uint64_t longest_ns);
/*
 * Runs a function in a process of its own that shares our memory and descriptors, while the calling thread
 * waits. The host hears nothing of that process or of its stops, but to Yama it is no ancestor of any target.
 */
bool host_run_apart(struct host *host, int (*run)(void *), void *argument);
/*
 * Were our process stopped while it held a thread, that would stay stopped too. So for as long as it may hold
 * one of that process group, an alarm stands ready to continue it.
 */
void host_set_alarm(struct host *host, pid_t group);
void host_clear_alarm(struct host *host);
void host_free(struct host *host);
