#include "object/elf/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"

/* After a time-out the servers are left alone for this long, or each module would wait its turn. */
#define PAUSE_NS (600 * NS_PER_SECOND)

/* The library looks at the time once a second. */
#define GRACE_SECONDS 2

#define CALL(servers, function, ...)                                                                         \
    ((__typeof__(&(function)))dlsym((servers)->library, #function))(__VA_ARGS__)

/* The library's callback gets only its client, and asking that for our data needs the library's handle. */
static _Thread_local uint64_t deadline_ns;

static int is_overdue(struct debuginfod_client *client, long done, long total)
{
    (void)client, (void)done, (void)total;
    return clock_ns(CLOCK_MONOTONIC) > deadline_ns;
}

static bool connect_client(struct debuginfod *servers)
{
    /* It pulls in libcurl and a TLS library, which do not bear being unloaded. */
    if (!servers->library)
        servers->library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_NODELETE);
    if (servers->library && !servers->client)
        servers->client = CALL(servers, debuginfod_begin, );
    if (servers->client)
        CALL(servers, debuginfod_set_progressfn, servers->client, is_overdue);
    return servers->client;
}

/* From 0.192 the library does not call back until a server answers, so it runs on a thread that can be left
 * behind. */
struct fetch {
    struct debuginfod servers;
    char *build_id, *cached;
    uint64_t deadline_ns;
    int fd;
    atomic_bool is_left; /* by either thread; the second frees it */
};

static void free_fetch(struct fetch *fetch)
{
    free(fetch->build_id);
    free(fetch->cached);
    free(fetch);
}

static void *run_fetch(void *context)
{
    struct fetch *fetch = context;
    deadline_ns = fetch->deadline_ns;
    fetch->fd = CALL(&fetch->servers, debuginfod_find_debuginfo, fetch->servers.client,
                     (const unsigned char *)fetch->build_id, 0, &fetch->cached);
    if (fetch->fd >= 0)
        fcntl(fetch->fd, F_SETFD, FD_CLOEXEC);
    if (atomic_exchange(&fetch->is_left, true)) {
        file_close(&fetch->fd);
        debuginfod_close(&fetch->servers);
        free_fetch(fetch);
    }
    return NULL;
}

/* False if the thread is left to itself, with the fetch. */
static bool await_fetch(pthread_t thread, struct fetch *fetch, uint64_t timeout_ns)
{
    uint64_t end = clock_ns(CLOCK_REALTIME) + timeout_ns;
    struct timespec until = {(time_t)(end / NS_PER_SECOND) + GRACE_SECONDS, (long)(end % NS_PER_SECOND)};
    if (pthread_timedjoin_np(thread, NULL, &until) == 0)
        return true;
    if (atomic_exchange(&fetch->is_left, true))
        return pthread_join(thread, NULL) == 0;
    pthread_detach(thread);
    return false;
}

int debuginfod_fetch(struct debuginfod *servers, const char *build_id, char *path, size_t size)
{
    const char *urls = secure_getenv(DEBUGINFOD_URLS_ENV_VAR);
    uint64_t now = clock_ns(CLOCK_MONOTONIC), deadline = now + servers->timeout_ns;
    if (!urls || !urls[0] || !servers->timeout_ns || now < servers->resume_ns || !connect_client(servers))
        return -1;
    struct fetch *fetch = malloc(sizeof *fetch);
    if (!fetch)
        return -1;
    *fetch = (struct fetch){*servers, strdup(build_id), NULL, deadline, -1, false};
    pthread_t thread;
    int fd = -1;
    if (fetch->build_id && thread_start(&thread, run_fetch, fetch) == 0 &&
        !await_fetch(thread, fetch, servers->timeout_ns)) {
        servers->client = servers->library = NULL;
    } else {
        if ((fd = fetch->fd) >= 0)
            snprintf(path, size, "%s", fetch->cached);
        free_fetch(fetch);
    }
    if (fd < 0 && clock_ns(CLOCK_MONOTONIC) > deadline)
        servers->resume_ns = deadline + PAUSE_NS;
    return fd < 0 ? -1 : fd;
}

void debuginfod_close(struct debuginfod *servers)
{
    if (servers->client)
        CALL(servers, debuginfod_end, servers->client);
    if (servers->library)
        dlclose(servers->library);
}
