#include "sampler/probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "perf/open.h"
#include "process/memory.h"

#define RETURN_PROBE_BIT 1

static int attach_end(struct probes *probes, size_t number, pid_t pid, bool at_return, struct error *error)
{
    const struct probe *probe = &probes->probes.items[number];
    char *type = file_read_all("/sys/bus/event_source/devices/uprobe/type", 64, NULL);
    if (!type && errno != ENOENT)
        return error_errno(error, "cannot read the type of user probes");
    if (!type)
        return error_set(error, ENOSYS, "this kernel has no user probes (CONFIG_UPROBE_EVENTS)");
    /* Not inherited: the kernel would read the path again at each fork, from the target's memory. */
    struct perf_event_attr attr = {.type = (__u32)strtoul(type, NULL, 10),
                                   .config = at_return ? RETURN_PROBE_BIT : 0,
                                   .uprobe_path = (uintptr_t)probe->path,
                                   .probe_offset = probe->offset};
    free(type);
    if (!vector_reserve(&probes->links, probes->links.count + 1))
        return error_no_memory(error);
    pid_t thread = pid > 0 ? live_thread(pid) : 0;
    int event = perf_open(&attr, thread ? thread : pid, pid < 0 ? 0 : -1, -1, 0);
    LIBBPF_OPTS(bpf_link_create_opts, how);
    how.perf_event.bpf_cookie =
        number | (probe->returns ? PROBE_RETURNS : 0) | (probe->stack ? 0 : PROBE_NO_STACK);
    int link = event < 0 ? -1
                         : bpf_link_create(probes->programs->fds[at_return ? ON_RETURN : ON_CALL], event,
                                           BPF_PERF_EVENT, &how);
    file_close(&event); /* the link holds it */
    if (link < 0)
        return error_errno(error, "cannot probe %s at %#llx%s", probe->path, probe->offset,
                           errno == EACCES || errno == EPERM ? " without root or CAP_SYS_ADMIN" : "");
    probes->links.items[probes->links.count++] = link;
    return 0;
}

static int attach(struct probes *probes, size_t number, pid_t pid, struct error *error)
{
    if (probes->probes.items[number].returns && attach_end(probes, number, pid, true, error) < 0)
        return -1;
    return attach_end(probes, number, pid, false, error);
}

int probes_add(struct probes *probes, const struct probe *probe, struct error *error)
{
    if (probes->probes.count == MAX_PROBES)
        return error_set(error, E2BIG, "a session takes at most %d probes", MAX_PROBES);
    char *path = strdup(probe->path);
    if (!path ||
        !vector_push(&probes->probes, (struct probe){path, probe->offset, probe->returns, probe->stack})) {
        free(path);
        return error_no_memory(error);
    }
    for (size_t i = 0; i < probes->pids.count; i++) {
        if (attach(probes, probes->probes.count - 1, probes->pids.items[i], error) < 0)
            return -1;
    }
    return 0;
}

int probes_cover(struct probes *probes, pid_t pid, struct error *error)
{
    /* A program runs once for each of its events that covers the process, so none may be covered twice. */
    for (size_t i = 0; i < probes->pids.count; i++) {
        if (probes->pids.items[i] == pid || probes->pids.items[i] < 0)
            return 0;
    }
    while (pid < 0 && probes->links.count)
        file_close(&probes->links.items[--probes->links.count]);
    if (pid < 0)
        probes->pids.count = 0;
    if (!vector_push(&probes->pids, pid))
        return error_no_memory(error);
    for (size_t number = 0; number < probes->probes.count; number++) {
        if (attach(probes, number, pid, error) < 0)
            return -1;
    }
    return 0;
}

void probes_close(struct probes *probes)
{
    for (size_t i = 0; i < probes->links.count; i++)
        file_close(&probes->links.items[i]);
    for (size_t i = 0; i < probes->probes.count; i++)
        free((char *)probes->probes.items[i].path);
    free(probes->links.items);
    free(probes->probes.items);
    free(probes->pids.items);
}
