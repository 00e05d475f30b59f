#include "perf/counters.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "perf/open.h"
#include "perf/user_read.h"

/* A group cannot be read while a child holds only a part of it, as one does in the middle of fork and exit.
 */
#define READ_ATTEMPTS 1000
#define OPEN_ATTEMPTS 300 /* on a busy machine most of them can fail */

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void drop_members(struct counters *set, size_t from)
{
    int code = errno;
    while (set->members.count > from) {
        struct counter *member = &set->members.items[--set->members.count];
        if (member->page && *set->unforked)
            munmap(member->page, page_size());
        /* Some kernels keep a pointer to the cgroup of one that is closed while enabled. */
        if (!set->process || set->process == getpid())
            ioctl(member->fd, PERF_EVENT_IOC_DISABLE, 0);
        file_close(&member->fd);
    }
    errno = code;
}

static bool watch_for_fork(struct counters *set)
{
    if (set->unforked)
        return true;
    bool *flag = mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (flag == MAP_FAILED)
        return false;
    if (madvise(flag, page_size(), MADV_WIPEONFORK) < 0) {
        munmap(flag, page_size());
        return false;
    }
    *flag = true;
    set->unforked = flag;
    return true;
}

static bool map_group(struct counters *set, const struct counter_group *group)
{
    if (!watch_for_fork(set))
        return false;
    for (size_t i = 0; i < group->size; i++) {
        struct counter *member = &set->members.items[group->first + i];
        void *page = mmap(NULL, page_size(), PROT_READ, MAP_SHARED, member->fd, 0);
        if (page == MAP_FAILED)
            return false;
        member->page = page;
    }
    return true;
}

static bool read_by_pages(const struct counter *members, size_t size, uint64_t *words)
{
    struct counter_value value = {0};
    for (size_t i = size; i-- > 0;) {
        if (!user_read(members[i].page, &value))
            return false;
        words[GROUP_HEADER + i] = value.count;
    }
    words[GROUP_SIZE] = size;
    words[GROUP_ENABLED] = value.enabled;
    words[GROUP_RUNNING] = value.running;
    return true;
}

static bool read_by_call(int leader, size_t size, uint64_t *words)
{
    size_t bytes = (GROUP_HEADER + size) * sizeof *words;
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        ssize_t got = read(leader, words, bytes);
        if (got == (ssize_t)bytes)
            return true;
        if (got >= 0)
            errno = EIO;
        if (errno != ECHILD)
            break;
        sched_yield();
    }
    return false;
}

static bool open_members(struct counters *set, const struct counter_place *place, int target,
                         const struct perf_event_attr *events, const unsigned *slots, size_t count,
                         size_t *failed)
{
    int leader = -1;
    for (*failed = 0; *failed < count; ++*failed) {
        struct perf_event_attr attr = events[*failed];
        attr.read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        attr.inherit = place->follow;
        attr.precise_ip = 0; /* it is about samples, and x86 refuses it without them */
        /* The others run exactly when their leader does. */
        attr.disabled = leader < 0;
        attr.enable_on_exec = leader < 0 && place->on_exec;
        int fd = perf_open(&attr, target, place->cpu, leader, place->cgroup ? PERF_FLAG_PID_CGROUP : 0);
        if (fd < 0)
            return false;
        set->members.items[set->members.count++] = (struct counter){.fd = fd, .slot = slots[*failed]};
        leader = leader < 0 ? fd : leader;
    }
    *failed = 0;
    return read_by_call(leader, count, set->baseline.items + set->baseline.count);
}

/*
 * Whether the target forked or exited when only some members were open. After a fork the kernel may swap its
 * events with the child's, and then refuses a member, since its leader is another task's.
 */
static bool is_race(const struct counter_place *place, size_t failed)
{
    return errno == ECHILD || (failed && (errno == ENODEV || (errno == EINVAL && place->follow)));
}

bool counters_add(struct counters *set, const struct counter_place *place,
                  const struct perf_event_attr *events, const unsigned *slots, size_t count, size_t *failed)
{
    *failed = 0;
    if (!vector_reserve(&set->members, set->members.count + count) ||
        !vector_reserve(&set->groups, set->groups.count + 1) ||
        !vector_reserve(&set->baseline, set->baseline.count + GROUP_HEADER + count)) {
        errno = ENOMEM;
        return false;
    }
    int cgroup = place->cgroup ? open(place->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (place->cgroup && cgroup < 0)
        return false;
    struct counter_group group = {.first = set->members.count, .size = count, .awaits_exec = place->on_exec};
    bool opened;
    int attempts = 0;
    do {
        opened = open_members(set, place, place->cgroup ? cgroup : place->tid, events, slots, count, failed);
        if (!opened)
            drop_members(set, group.first);
    } while (!opened && is_race(place, *failed) && ++attempts < OPEN_ATTEMPTS);
    file_close(&cgroup);
    if (!opened)
        return false;
    set->process = getpid();
    set->thread = pthread_self();
    group.mapped = place->map && map_group(set, &group);
    set->groups.items[set->groups.count++] = group;
    set->baseline.count += GROUP_HEADER + count;
    return true;
}

bool counters_enable(struct counters *set, bool enable)
{
    if (set->process != getpid())
        return true; /* after a fork, the events are still the parent's */
    for (size_t i = 0; i < set->groups.count; i++) {
        struct counter_group *group = &set->groups.items[i];
        int leader = set->members.items[group->first].fd;
        if (!group->awaits_exec &&
            ioctl(leader, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0)
            return false;
        group->awaits_exec = false;
    }
    return true;
}

/* PERF_EVENT_IOC_RESET would clear neither the times nor what exited children have added. */
bool counters_reset(struct counters *set)
{
    uint64_t *change = calloc(set->baseline.count + 1, sizeof *change);
    bool ok = change && counters_read(set, change);
    for (size_t i = 0; ok && i < set->baseline.count; i++)
        set->baseline.items[i] += change[i];
    free(change);
    return ok;
}

bool counters_mapped_here(const struct counters *set)
{
    return set->unforked && *set->unforked && pthread_equal(set->thread, pthread_self());
}

bool counters_read_groups(const struct counters *set, uint64_t *snapshot)
{
    const uint64_t *baseline = set->baseline.items;
    for (size_t i = 0; i < set->groups.count; i++) {
        const struct counter_group *group = &set->groups.items[i];
        const struct counter *members = &set->members.items[group->first];
        if (!(group->mapped && counters_mapped_here(set) && read_by_pages(members, group->size, snapshot)) &&
            !read_by_call(members->fd, group->size, snapshot))
            return false;
        for (size_t word = 0; word < GROUP_HEADER + group->size; word++)
            *snapshot++ -= *baseline++;
    }
    return true;
}

void counters_close(struct counters *set)
{
    drop_members(set, 0);
    if (set->unforked)
        munmap(set->unforked, page_size());
    free(set->members.items);
    free(set->groups.items);
    free(set->baseline.items);
    *set = (struct counters){0};
}
