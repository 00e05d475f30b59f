/*
 * One brief stop of one thread. It is seized and let go each time, since a thread that is traced is woken
 * even by the signals that it ignores. All calls for a stop are made by one thread.
 */
#pragma once

#include "base/error.h"
#include "stop/registers.h"

struct stop {
    pid_t pid, tid;
    bool is_reaped_by_us; /* its process is our own process's child, whose exit others here wait for */
    int signal;           /* that it was about to get */
    struct registers registers;
};

enum stop_state { STOP_AWAITED, STOP_HELD, STOP_OVER };

/* Whether this process may use ptrace at all. */
int stop_check_machine(struct error *error);
/* Whether it may stop that thread, found without touching it. One that is yet to exec may become allowed. */
int stop_check_thread(pid_t pid, pid_t tid, bool awaits_exec, struct error *error);

/* Returns 0, or an errno. */
int stop_request(struct stop *stop);
bool stop_has_come(void *stop);
/* Never blocks. A thread that is held has its registers read. */
enum stop_state stop_poll(struct stop *stop);
/* STOP_AWAITED if it has been killed meanwhile, and is to be polled until its exit is passed on. */
enum stop_state stop_release(struct stop *stop);
