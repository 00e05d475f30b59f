#include "object/elf/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

/* After a time-out the servers are left alone for this long, or each module would wait its turn. */
#define PAUSE_NS (600 * NS_PER_SECOND)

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

int debuginfod_fetch(struct debuginfod *servers, const char *build_id, char *path, size_t size)
{
    const char *urls = secure_getenv(DEBUGINFOD_URLS_ENV_VAR);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!urls || !urls[0] || !servers->timeout_ns || now < servers->resume_ns || !connect_client(servers))
        return -1;
    deadline_ns = now + servers->timeout_ns;
    char *cached = NULL;
    int fd = CALL(servers, debuginfod_find_debuginfo, servers->client, (const unsigned char *)build_id, 0,
                  &cached);
    if (fd >= 0) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        snprintf(path, size, "%s", cached);
    } else if (is_overdue(NULL, 0, 0)) {
        servers->resume_ns = deadline_ns + PAUSE_NS;
    }
    free(cached);
    return fd < 0 ? -1 : fd;
}

void debuginfod_close(struct debuginfod *servers)
{
    if (servers->client)
        CALL(servers, debuginfod_end, servers->client);
    if (servers->library)
        dlclose(servers->library);
}
