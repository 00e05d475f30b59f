#include "sampler/bpf/uprobes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "perf/open.h"
#include "perf/tracefs.h"
#include "tables.h"

#define RETURN_PROBE_BIT 1
#define SEMAPHORE_SHIFT 32
#define MAX_CLOSING_THREADS 15
#define KERNEL_ENOTSUPP 524
/* From Linux 6.12 on, an inherited event may ask for this, and is then never lent to a related task. */
#define STAY_WITH_TASK (PERF_SAMPLE_READ | PERF_SAMPLE_TID)

int uprobes_init(struct uprobes *set, struct uprobes_plan plan, const char *path, struct error *error)
{
    *set = (struct uprobes){.plan = plan, .path = strdup(path), .file = -1};
    if (!set->path)
        return error_no_memory(error);
    set->file = open(path, O_PATH | O_CLOEXEC);
    return set->file >= 0 && file_identity_of(set->file, &set->identity)
               ? 0
               : error_errno(error, "cannot probe %s", path);
}

/* See site_of in bpf/calls.h. */
static __u32 mask_of(const struct uprobes *set)
{
    return set->plan.at_return ? 0 : SITE_MASK;
}

static struct uprobe_site *site_like(const struct uprobes *set, __u64 offset)
{
    for (size_t i = 0; i < set->sites.count; i++) {
        if (!((set->sites.items[i].offset ^ offset) & mask_of(set)))
            return &set->sites.items[i];
    }
    return NULL;
}

bool uprobes_have_room(const struct uprobes *set, __u64 offset)
{
    const struct uprobe_site *site = site_like(set, offset);
    return !site || (set->plan.is_end && site->offset == offset && site->turns < MAX_TURNS);
}

int uprobes_add(struct uprobes *set, const struct site *place, __u32 cookie, struct error *error)
{
    __u64 offset = place->offset;
    struct uprobe_site *site = site_like(set, offset);
    if (!site && !vector_push(&set->sites, (struct uprobe_site){offset, place->semaphore, 0}))
        return error_no_memory(error);
    site = site ? site : &set->sites.items[set->sites.count - 1];
    __u32 key = SITE_KEY(set->plan.number, site->turns, (__u32)offset & mask_of(set));
    if (bpf_map_update_elem(set->plan.site_table, &key, &cookie, BPF_ANY))
        return error_errno(error, "cannot probe %s at %#llx", set->path, offset);
    site->turns++;
    return 0;
}

static int fail(const struct uprobes *set, struct error *error)
{
    const char *others = set->sites.count > 1 ? " or another place" : "";
    if (errno == KERNEL_ENOTSUPP)
        return error_set(error, EOPNOTSUPP,
                         "cannot probe %s at %#llx%s: the kernel cannot step that instruction", set->path,
                         set->sites.items[0].offset, others);
    return error_errno(error, "cannot probe %s at %#llx%s", set->path, set->sites.items[0].offset,
                       errno == EACCES || errno == EPERM ? " without root or CAP_SYS_ADMIN" : others);
}

static bool link_program(struct uprobes *set, int event)
{
    LIBBPF_OPTS(bpf_link_create_opts, how,
                .perf_event.bpf_cookie = SITE_KEY(set->plan.number, 0, mask_of(set)));
    int link = bpf_link_create(set->plan.program, event, BPF_PERF_EVENT, &how);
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
                                   .config = set->plan.at_return ? RETURN_PROBE_BIT : 0,
                                   .uprobe_path = (uintptr_t)path};
    free(type);
    for (size_t i = 0; i < set->sites.count; i++) {
        snprintf(path, sizeof path, "/proc/thread-self/fd/%d", set->file);
        attr.config = (__u32)attr.config | set->sites.items[i].semaphore << SEMAPHORE_SHIFT;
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
        if (!tracefs_add_uprobe(set->plan.tracefs, set->event, set->file, set->sites.items[i].offset,
                                set->sites.items[i].semaphore, set->plan.at_return) &&
            errno != EEXIST)
            return false;
    }
    return (set->id = tracefs_event_id(set->plan.tracefs, set->event));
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
    if (set->is_stale || !set->sites.count)
        return 0;
    if (set->plan.tracefs < 0)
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
    struct file_identity now;
    set->is_stale = file_identity_of(set->file, &now) && memcmp(&now, &set->identity, sizeof now) != 0;
    if (set->is_stale)
        uprobes_disarm(set);
    return set->is_stale;
}

void uprobes_close(struct uprobes *set)
{
    uprobes_disarm(set);
    if (set->event)
        tracefs_remove_event(set->plan.tracefs, set->event);
    file_close(&set->file);
    free(set->events.items);
    free(set->links.items);
    free(set->sites.items);
    free(set->path);
}

struct closing {
    struct uprobes *sets;
    size_t count;
    atomic_size_t next;
};

static void *close_some(void *argument)
{
    struct closing *closing = argument;
    for (size_t at; (at = closing->next++) < closing->count;)
        uprobes_close(&closing->sets[at]);
    return NULL;
}

void uprobes_close_all(struct uprobes *sets, size_t count)
{
    struct closing closing = {sets, count, 0};
    pthread_t threads[MAX_CLOSING_THREADS];
    size_t started = 0;
    while (started + 1 < count && started < MAX_CLOSING_THREADS &&
           thread_start(&threads[started], close_some, &closing) == 0)
        started++;
    close_some(&closing);
    while (started)
        pthread_join(threads[--started], NULL);
}
