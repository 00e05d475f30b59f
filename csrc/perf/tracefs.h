/* The kernel's tracing files, and user probes that are defined there. Failures leave errno set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A mount that is in no namespace's tree, and goes with its descriptor; or -1. */
int tracefs_mount(bool writable);

/* A number for a new event, that no other has. */
uint64_t tracefs_new_event(void);
/* Adds a place in an open file to an event. Nothing is probed until a perf event is opened for it. */
bool tracefs_add_uprobe(int root, uint64_t event, int file, uint64_t offset, uint64_t semaphore,
                        bool at_return);
/* What perf_event_open knows the event by; 0 on failure. */
uint64_t tracefs_event_id(int root, uint64_t event);
void tracefs_remove_event(int root, uint64_t event);
/* Removes the events of profilers that were killed. */
void tracefs_sweep(int root);
