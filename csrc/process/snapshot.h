/* What /proc says of a process that was running before we looked. */
#pragma once

#include "process/process.h"

/* Applies its executable mappings. Returns 0, or an errno. */
int process_snapshot(struct processes *processes, struct process *process);
/* Changes with the files whose code a thread has mapped; 0 if they cannot be read. */
uint64_t snapshot_code_hash(pid_t tid);
/* Fills in a thread's name if it has none. */
void thread_snapshot(struct thread *thread, pid_t tid);
/* The process that a thread belongs to, or 0. */
pid_t process_of_thread(pid_t tid);
/* Parses a line of /proc/PID/maps; false unless it is a sound, executable mapping. */
bool maps_parse_line(const char *line, struct mapped *mapped);
