#pragma once

#include <pthread.h>

/* Of all of prof's own threads, whose samples are not the work of a script that profiles itself. */
#define OWN_THREAD_NAME "prof-drain"

/* Starts a thread that takes none of the host's signals. Returns 0, or an errno. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
