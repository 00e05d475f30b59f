#include "sampler/perf/own_thread.h"

#include <sys/ioctl.h>

static bool open_events(struct own_thread *own, const struct event_set *usual)
{
    struct error ignored;
    own->events = (struct event_set){
        .attr = usual->attr, .cpus = usual->cpus, .rings = usual->rings, .encodings = usual->encodings};
    struct perf_event_attr *attr = &own->events.attr;
    attr->inherit = 0;
    attr->disabled = attr->exclude_kernel = attr->exclude_hv = attr->exclude_callchain_kernel = 1;
    if (event_set_attach(&own->events, own_walk_thread(own->walk), -1, &ignored) < 0)
        return false;
    const int *fds = own->events.attachments.items[0].fds;
    for (size_t i = 0; i < usual->cpus->count; i++) {
        uint64_t id;
        if (fds[i] >= 0 && (!own_walk_listen(own->walk, fds[i]) ||
                            ioctl(fds[i], PERF_EVENT_IOC_ID, &id) < 0 || !table_put(&own->ids, id, 1)))
            return false;
    }
    event_set_enable(&own->events, !usual->attr.disabled);
    return true;
}

void own_thread_open(struct own_thread *own, const struct event_set *usual)
{
    /* A hardware event can overflow a little late, when the thread has entered a system call. */
    if (own->walk || usual->attr.type != PERF_TYPE_SOFTWARE || usual->attr.exclude_user)
        return;
    if ((own->walk = own_walk_open()) && !open_events(own, usual))
        own_thread_close(own);
}

void own_thread_reopen(struct own_thread *own, const struct event_set *usual)
{
    if (!own->walk)
        return;
    event_set_close(&own->events);
    if (!open_events(own, usual))
        own_thread_close(own);
}

bool own_thread_take(struct own_thread *own, uint64_t id, struct raw_sample *sample)
{
    struct sample_record *head = &sample->head;
    if (!own->walk || (pid_t)head->tid != own_walk_thread(own->walk) || head->in_kernel)
        return true;
    if (!table_get(&own->ids, id))
        return false;
    size_t count = 0;
    const __u64 *sections = own_walk_take(own->walk, head->time, sample->state.regs, &count);
    if (sections) {
        sample->runtime = sections;
        head->runtime_count = (__u16)count;
    }
    return true;
}

void own_thread_close(struct own_thread *own)
{
    event_set_close(&own->events);
    table_clear(&own->ids);
    own_walk_close(own->walk);
    *own = (struct own_thread){0};
}
