#include "perf/events.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <time.h>

#include "perf/open.h"

void event_use_clock(struct perf_event_attr *attr)
{
    attr->use_clockid = 1;
    attr->clockid = CLOCK_MONOTONIC;
}

struct perf_event_attr event_dummy(void)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .exclude_kernel = 1, .exclude_hv = 1};
    event_use_clock(&attr);
    return attr;
}

static long read_setting(const char *path)
{
    char *text = file_read_all(path, 64, NULL);
    long value = text ? strtol(text, NULL, 10) : 0;
    free(text);
    return value;
}

int event_error(struct error *error, const struct perf_event_attr *attr, pid_t task)
{
    int code = errno;
    long paranoid = read_setting("/proc/sys/kernel/perf_event_paranoid");
    long fastest = read_setting("/proc/sys/kernel/perf_event_max_sample_rate");
    if (code == ESRCH)
        return error_set(error, code, "there is no process or thread %d", task);
    if ((code == EACCES || code == EPERM) && paranoid > (task < 0 ? 0 : 2))
        return error_set(error, code,
                         "perf events need %s here, as kernel.perf_event_paranoid is %ld: run as root, or "
                         "allow them with 'sudo sysctl kernel.perf_event_paranoid=%d'",
                         paranoid > 2 ? "CAP_SYS_ADMIN"
                                      : "CAP_PERFMON", /* Debian's own levels heed no other */
                         paranoid, task < 0 && paranoid <= 2 ? 0 : 2);
    if (code == EACCES || code == EPERM || code == ENOSYS)
        return error_set(
            error, code,
            "not allowed to sample that: another user's process, or an event of the kernel's, needs "
            "root or CAP_PERFMON, and a container's seccomp profile must allow perf_event_open");
    if (code == ENOENT || code == EOPNOTSUPP)
        return error_set(error, code,
                         "this machine cannot sample that event ('prof list' shows those it has)");
    if (code == EINVAL && attr->freq && attr->sample_freq > (uint64_t)fastest)
        return error_set(error, code, "the rate is above kernel.perf_event_max_sample_rate (%ld)", fastest);
    errno = code;
    return error_errno(error, "cannot open a perf event");
}

int cpu_rings_open(struct cpu_rings *rings, const int_list *cpus, pid_t owner, size_t size, bool eager,
                   int epoll, struct error *error)
{
    struct perf_event_attr attr = event_dummy();
    attr.watermark = 1; /* a count of wake-up events would ignore all but samples */
    attr.wakeup_watermark = eager ? 1 : (uint32_t)(size / 4);
    if (!(rings->items = calloc(cpus->count, sizeof *rings->items)))
        return error_no_memory(error);
    for (size_t i = 0; i < cpus->count; i++) {
        struct cpu_ring *entry = &rings->items[rings->count++];
        if ((entry->fd = perf_open(&attr, owner, cpus->items[i], -1, 0)) < 0)
            return errno == EPERM || errno == ENOSYS
                       ? error_set(error, errno,
                                   "perf events are denied here, as by a container's seccomp profile")
                       : event_error(error, &attr, owner);
        if (!perf_ring_map(&entry->ring, entry->fd, size))
            return errno != EPERM
                       ? error_errno(error, "cannot map a perf buffer")
                       : error_set(error, EAGAIN,
                                   "the locked-memory limit leaves no room for %zu KiB of buffer on each "
                                   "CPU: raise ulimit -l or kernel.perf_event_mlock_kb",
                                   size / 1024);
        if (epoll_ctl(epoll, EPOLL_CTL_ADD, entry->fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET}) <
            0)
            return error_errno(error, "cannot watch a perf buffer");
    }
    return 0;
}

void cpu_rings_watch(const struct cpu_rings *rings, int epoll, bool is_watched)
{
    struct epoll_event wanted = {.events = (is_watched ? EPOLLIN : 0) | EPOLLET};
    for (size_t i = 0; i < rings->count; i++)
        epoll_ctl(epoll, EPOLL_CTL_MOD, rings->items[i].fd, &wanted);
}

void cpu_rings_close(struct cpu_rings *rings)
{
    for (size_t i = 0; i < rings->count; i++) {
        perf_ring_unmap(&rings->items[i].ring);
        file_close(&rings->items[i].fd);
    }
    free(rings->items);
    *rings = (struct cpu_rings){0};
}

bool event_attach_program(int event, int program, __u64 cookie, int *link)
{
    if (!cookie)
        return ioctl(event, PERF_EVENT_IOC_SET_BPF, program) == 0;
    LIBBPF_OPTS(bpf_link_create_opts, how, .perf_event.bpf_cookie = cookie);
    return (*link = bpf_link_create(program, event, BPF_PERF_EVENT, &how)) >= 0;
}

static bool note_key(struct table *keys, int event, uint64_t key)
{
    uint64_t id;
    return ioctl(event, PERF_EVENT_IOC_ID, &id) == 0 && table_put(keys, id, key);
}

static int open_one(struct event_set *set, const struct attachment *where, size_t index)
{
    struct perf_event_attr attr = set->attr;
    attr.disabled = 1; /* until it has somewhere to write */
    attr.inherit = attr.inherit && where->task >= 0;
    bool is_cgroup = where->cgroup >= 0;
    int fd = encodings_open(&set->encodings, attr, is_cgroup ? where->cgroup : where->task,
                            set->cpus->items[index], is_cgroup ? PERF_FLAG_PID_CGROUP : 0);
    if (fd >= 0 &&
        ((set->rings && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, set->rings->items[index].fd) < 0) ||
         (set->program && !event_attach_program(fd, *set->program, set->cookie, &where->links[index])) ||
         (set->keys && !note_key(set->keys, fd, where->key)) ||
         (!set->attr.disabled && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)))
        file_close(&fd);
    return fd;
}

static void detach(const struct event_set *set, struct attachment *attachment)
{
    for (size_t i = 0; i < set->cpus->count; i++) {
        /* A forked copy of this process may hold the descriptor too, and would keep the event running. */
        if (attachment->fds[i] >= 0)
            ioctl(attachment->fds[i], PERF_EVENT_IOC_DISABLE, 0);
        file_close(&attachment->fds[i]);
        file_close(&attachment->links[i]);
    }
    free(attachment->fds);
}

int event_set_attach(struct event_set *set, pid_t task, int cgroup, struct error *error)
{
    struct attachment attachment = {.task = task, .cgroup = cgroup, .key = set->key};
    if (!vector_reserve(&set->attachments, set->attachments.count + 1) ||
        !(attachment.fds = malloc(2 * set->cpus->count * sizeof(int))))
        return error_no_memory(error);
    attachment.links = attachment.fds + set->cpus->count;
    for (size_t i = 0; i < 2 * set->cpus->count; i++)
        attachment.fds[i] = -1;
    size_t opened = 0;
    for (size_t i = 0; i < set->cpus->count; i++) {
        attachment.fds[i] = open_one(set, &attachment, i);
        opened += attachment.fds[i] >= 0;
        /* A CPU may be offline, or of a kind that lacks the event. */
        if (attachment.fds[i] < 0 && errno != ENODEV && errno != ENOENT) {
            opened = 0;
            break;
        }
    }
    if (!opened) {
        event_error(error, &set->attr, task);
        detach(set, &attachment);
        return -1;
    }
    set->attachments.items[set->attachments.count++] = attachment;
    return 0;
}

bool event_set_enable(struct event_set *set, bool enabled)
{
    unsigned long request = enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE;
    bool ok = true;
    set->attr.disabled = !enabled;
    for (size_t at = 0; at < set->attachments.count; at++) {
        for (size_t i = 0; i < set->cpus->count; i++) {
            int fd = set->attachments.items[at].fds[i];
            ok &= fd < 0 || ioctl(fd, request, 0) == 0;
        }
    }
    return ok;
}

void event_set_change_period(struct event_set *set, __u64 period)
{
    set->attr.sample_period = period;
    for (size_t at = 0; at < set->attachments.count; at++) {
        for (size_t i = 0; i < set->cpus->count; i++)
            ioctl(set->attachments.items[at].fds[i], PERF_EVENT_IOC_PERIOD, &period);
    }
}

void event_set_revive(struct event_set *set, size_t cpu_index)
{
    for (size_t at = 0; at < set->attachments.count; at++) {
        struct attachment *attachment = &set->attachments.items[at];
        if (attachment->task < 0) {
            file_close(&attachment->fds[cpu_index]);
            file_close(&attachment->links[cpu_index]);
            attachment->fds[cpu_index] = open_one(set, attachment, cpu_index);
        }
    }
}

void event_set_add_up(const struct event_set *set, struct event_totals *totals)
{
    for (size_t at = 0; at < set->attachments.count; at++) {
        for (size_t i = 0; i < set->cpus->count; i++) {
            int fd = set->attachments.items[at].fds[i];
            struct event_totals one = {0};
            if (fd >= 0 && read(fd, &one, sizeof one) > 0) {
                totals->count += one.count;
                totals->lost += one.lost;
            }
        }
    }
}

void event_set_close(struct event_set *set)
{
    for (size_t at = 0; at < set->attachments.count; at++)
        detach(set, &set->attachments.items[at]);
    free(set->attachments.items);
    set->attachments.items = NULL;
    set->attachments.count = set->attachments.capacity = 0;
}
