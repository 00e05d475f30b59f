#include "sampler/bpf/uprobes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "perf/open.h"
#include "perf/tracefs.h"
#include "tables.h"

#define RETURN_PROBE_BIT 1
#define KERNEL_ENOTSUPP 524
/* From Linux 6.12 on, an inherited event may ask for this, and is then never lent to a related task. */
#define STAY_WITH_TASK (PERF_SAMPLE_READ | PERF_SAMPLE_TID)

int uprobes_init(struct uprobes *set, const struct probe *probe, int tracefs, int program,
                 struct error *error)
{
    unsigned by_kernel = PROBE_END | PROBE_TRAMPOLINE;
    *set = (struct uprobes){.tracefs = tracefs,
                            .program = program,
                            .cookie = probe->number | probe->flags,
                            .at_return = (probe->flags & by_kernel) == by_kernel,
                            .path = strdup(probe->sites[0].path)};
    if (!set->path || !vector_reserve(&set->sites, probe->site_count) ||
        !vector_reserve(&set->files, probe->site_count))
        return error_no_memory(error);
    /* The files are held, since an offset is right only for the very file that it was found in. */
    for (size_t i = 0; i < probe->site_count; i++) {
        const struct site *site = &probe->sites[i];
        if (!i || strcmp(site->path, site[-1].path) != 0) {
            struct uprobe_file file = {.fd = open(site->path, O_PATH | O_CLOEXEC)};
            if (file.fd < 0)
                return error_errno(error, "cannot probe %s", site->path);
            file_identity_of(file.fd, &file.identity);
            set->files.items[set->files.count++] = file;
        }
        set->sites.items[set->sites.count++] =
            (struct uprobe_site){set->files.items[set->files.count - 1].fd, site->offset};
    }
    return 0;
}

static int fail(const struct uprobes *set, struct error *error)
{
    if (errno == KERNEL_ENOTSUPP)
        return error_set(error, EOPNOTSUPP,
                         "cannot probe %s at %#llx: the kernel cannot step that instruction", set->path,
                         set->sites.items[0].offset);
    return error_errno(error, "cannot probe %s at %#llx%s", set->path, set->sites.items[0].offset,
                       errno == EACCES || errno == EPERM ? " without root or CAP_SYS_ADMIN" : "");
}

static bool link_program(struct uprobes *set, int event)
{
    LIBBPF_OPTS(bpf_link_create_opts, how, .perf_event.bpf_cookie = set->cookie);
    int link = bpf_link_create(set->program, event, BPF_PERF_EVENT, &how);
    if (link >= 0 && !vector_push(&set->links, link))
        file_close(&link);
    return link >= 0;
}

static int open_event(struct uprobes *set, struct perf_event_attr *attr, pid_t task)
{
    attr->disabled = 1; /* the program runs all the same */
    int event = perf_open(attr, task, task < 0 ? 0 : -1, -1, 0);
    if (event >= 0 && !vector_push(&set->events, (struct uprobe_event){event, attr->inherit ? 0 : task}))
        file_close(&event);
    return event;
}

static int cover_each(struct uprobes *set, pid_t task, struct error *error)
{
    char path[64], *type = file_read_all("/sys/bus/event_source/devices/uprobe/type", 64, NULL);
    if (!type && errno != ENOENT)
        return error_errno(error, "cannot read the type of user probes");
    if (!type)
        return error_set(error, ENOSYS, "this kernel has no user probes (CONFIG_UPROBE_EVENTS)");
    struct perf_event_attr attr = {.type = (__u32)strtoul(type, NULL, 10),
                                   .config = set->at_return ? RETURN_PROBE_BIT : 0,
                                   .uprobe_path = (uintptr_t)path};
    free(type);
    for (size_t i = 0; i < set->sites.count; i++) {
        snprintf(path, sizeof path, "/proc/thread-self/fd/%d", set->sites.items[i].file);
        attr.probe_offset = set->sites.items[i].offset;
        int event = open_event(set, &attr, task);
        if (event < 0 || !link_program(set, event))
            return fail(set, error);
    }
    return 0;
}

static bool define(struct uprobes *set)
{
    set->event = tracefs_new_event();
    for (size_t i = 0; i < set->sites.count; i++) {
        const struct uprobe_site *site = &set->sites.items[i];
        if (!tracefs_add_uprobe(set->tracefs, set->event, site->file, site->offset, set->at_return) &&
            errno != EEXIST)
            return false;
    }
    return (set->id = tracefs_event_id(set->tracefs, set->event));
}

bool uprobes_stay_with_tasks(void)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .sample_type = STAY_WITH_TASK,
                                   .disabled = 1,
                                   .inherit = 1};
    int event = perf_open(&attr, 0, -1, -1, 0);
    bool is_allowed = event >= 0;
    file_close(&event);
    return is_allowed;
}

int uprobes_cover(struct uprobes *set, pid_t task, bool inherit, struct error *error)
{
    if (set->is_stale)
        return 0;
    if (set->tracefs < 0)
        return cover_each(set, task, error);
    if (!set->id && !define(set))
        return fail(set, error);
    struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT, .config = set->id};
    /* The program joins the definition, and so serves all of its events. A copy of the event that holds it
     * would take it away when its task exits, so that one is not inherited. */
    if (!set->links.count) {
        int event = open_event(set, &attr, task);
        if (event < 0 || !link_program(set, event))
            return fail(set, error);
        if (!inherit)
            return 0;
    }
    attr.inherit = inherit;
    attr.sample_type = STAY_WITH_TASK;
    int event = open_event(set, &attr, task);
    if (event < 0 && errno == EINVAL) {
        attr.sample_type = 0;
        event = open_event(set, &attr, task);
    }
    return event < 0 ? fail(set, error) : 0;
}

void uprobes_forget(struct uprobes *set, pid_t task)
{
    for (size_t i = set->events.count; i-- > 0;) {
        if (set->events.items[i].task == task) {
            file_close(&set->events.items[i].fd);
            set->events.items[i] = set->events.items[--set->events.count];
        }
    }
}

void uprobes_disarm(struct uprobes *set)
{
    while (set->events.count)
        file_close(&set->events.items[--set->events.count].fd);
    while (set->links.count)
        file_close(&set->links.items[--set->links.count]);
}

bool uprobes_go_stale(struct uprobes *set)
{
    if (set->is_stale)
        return false;
    for (size_t i = 0; i < set->files.count; i++) {
        struct file_identity now;
        set->is_stale |= file_identity_of(set->files.items[i].fd, &now) &&
                         memcmp(&now, &set->files.items[i].identity, sizeof now) != 0;
    }
    if (set->is_stale)
        uprobes_disarm(set);
    return set->is_stale;
}

void uprobes_close(struct uprobes *set)
{
    uprobes_disarm(set);
    if (set->event)
        tracefs_remove_event(set->tracefs, set->event);
    for (size_t i = 0; i < set->files.count; i++)
        file_close(&set->files.items[i].fd);
    free(set->files.items);
    free(set->events.items);
    free(set->links.items);
    free(set->sites.items);
    free(set->path);
}
