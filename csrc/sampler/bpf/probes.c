#include "sampler/bpf/probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "object/code/exits.h"
#include "perf/tracefs.h"
#include "sampler/pending.h"

#define MAX_SETS 512
#define OVERDUE_NS NS_PER_MS

void probes_init(struct probes *probes, const struct bpf_programs *programs, struct session_parts *parts)
{
    *probes = (struct probes){.programs = programs, .parts = parts, .tracefs = -1};
    if (!parts->options.probes)
        return;
    probes->tracefs = tracefs_mount(true);
    if (faccessat(probes->tracefs, "uprobe_events", W_OK, AT_EACCESS) < 0) {
        file_close(&probes->tracefs);
        return;
    }
    tracefs_sweep(probes->tracefs);
    probes->must_pin = parts->options.follow && !uprobes_stay_with_tasks();
}

/* Arms the sets from `first` on. The ends come first, so that no call starts whose end would be missed. */
static int arm(struct probes *probes, size_t first, pid_t task, struct error *error)
{
    bool inherit = task >= 0 && probes->parts->options.follow;
    for (int ends = 1; ends >= 0; ends--) {
        for (size_t i = first; i < probes->armed; i++) {
            struct uprobes *set = &probes->sets.items[i];
            if (set->plan.is_end == ends && uprobes_cover(set, task, inherit, error) < 0)
                return -1;
        }
    }
    return 0;
}

int probes_cover(struct probes *probes, const struct subject *subject, struct error *error)
{
    if (!probes->parts->options.probes || probes->is_everywhere || subject->kind == SUBJECT_PROCESS)
        return 0;
    if (subject->kind != SUBJECT_THREAD) {
        for (size_t i = 0; i < probes->sets.count; i++)
            uprobes_disarm(&probes->sets.items[i]);
        probes->is_everywhere = true;
        return arm(probes, 0, -1, error);
    }
    if (probes->tracefs >= 0) /* any thread may fork */
        return arm(probes, 0, subject->tid, error);
    /* Here the program runs once for each event that covers the process. */
    if (table_get(&probes->covered, (uint64_t)subject->pid))
        return 0;
    if (arm(probes, 0, subject->tid, error) < 0)
        return -1;
    return table_put(&probes->covered, (uint64_t)subject->pid, (uint64_t)subject->tid)
               ? 0
               : error_no_memory(error);
}

/* The ids in the kernel's table, which has each child from before it runs. */
static int_list target_ids(const struct probes *probes)
{
    int_list ids = {0};
    for (pid_t id, *last = NULL; bpf_map_get_next_key(probes->programs->targets, last, &id) == 0;
         last = &id) {
        if (ids.count >= 1 << 16 || !vector_push(&ids, id))
            break;
    }
    return ids;
}

static int_list list_tasks(const struct probes *probes)
{
    int_list tasks = {0};
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&probes->covered, &cursor));)
        (void)vector_push(&tasks, (int)slot->value);
    int_list ids = probes->tracefs < 0 ? (int_list){0} : target_ids(probes);
    for (size_t i = 0; i < ids.count; i++) {
        char path[64];
        __u32 flags = 0;
        snprintf(path, sizeof path, "/proc/%d/task", ids.items[i]);
        bpf_map_lookup_elem(probes->programs->targets, &ids.items[i], &flags);
        (void)(flags & TARGET_PROCESS ? file_list_ids(path, &tasks) : vector_push(&tasks, ids.items[i]));
    }
    free(ids.items);
    return tasks;
}

static int arm_newest(struct probes *probes, struct error *error)
{
    size_t newest = probes->armed;
    if (newest == probes->sets.count)
        return 0;
    probes->armed = probes->sets.count;
    if (probes->is_everywhere)
        return arm(probes, newest, -1, error);
    int_list tasks = list_tasks(probes);
    int result = 0;
    for (size_t i = 0; i < tasks.count && result == 0; i++)
        result = arm(probes, newest, tasks.items[i], error) < 0 && error->code != ESRCH ? -1 : 0;
    free(tasks.items);
    return result;
}

/* One that is not armed yet and has room for the site, or else a new one. */
static struct uprobes *set_for(struct probes *probes, unsigned flags, const struct site *site,
                               struct error *error)
{
    struct uprobes_plan plan = {
        .number = (unsigned)probes->sets.count,
        .tracefs = probes->tracefs,
        .program = probes->programs->fds[flags & PROBE_END ? ON_RETURN : ON_CALL],
        .site_table = probes->programs->sites,
        .is_end = flags & PROBE_END,
        .at_return = flags & PROBE_END && flags & PROBE_TRAMPOLINE,
    };
    struct uprobes fresh, *found = NULL;
    int result = uprobes_init(&fresh, plan, site->path, error);
    for (size_t i = probes->armed; result == 0 && !found && i < probes->sets.count; i++) {
        struct uprobes *set = &probes->sets.items[i];
        if (set->plan.is_end == plan.is_end && set->plan.at_return == plan.at_return &&
            memcmp(&set->identity, &fresh.identity, sizeof fresh.identity) == 0 &&
            uprobes_have_room(set, site->offset))
            found = set;
    }
    if (result == 0 && !found) {
        if (probes->sets.count == MAX_SETS)
            error_set(error, E2BIG, "a session takes at most %d groups of probes", MAX_SETS);
        else if (vector_push(&probes->sets, fresh))
            return &probes->sets.items[plan.number];
        else
            error_no_memory(error);
    }
    uprobes_close(&fresh);
    return found;
}

static int add_sites(struct probes *probes, const struct probe *probe, struct error *error)
{
    if (probe->number >= MAX_PROBES)
        return error_set(error, E2BIG, "a session takes at most %d probes", MAX_PROBES);
    for (size_t i = 0; i < probe->site_count; i++) {
        struct uprobes *set = set_for(probes, probe->flags, &probe->sites[i], error);
        if (!set || uprobes_add(set, &probe->sites[i], probe->number | probe->flags, error) < 0)
            return -1;
    }
    probes->flags[probe->number] = probe->flags;
    probes->any_open |= (probe->flags & (PROBE_OPEN | PROBE_SCOPE)) == PROBE_OPEN;
    return 0;
}

int probes_add(struct probes *probes, const struct probe *probe, struct error *error)
{
    if (add_sites(probes, probe, error) < 0)
        return -1;
    return probe->waits ? 0 : arm_newest(probes, error);
}

/* A function that ends by a jump through a pointer is seen to end where it returns to. */
static void probe_caller(struct probes *probes, const struct overdue_call *call)
{
    struct process *process = processes_find(&probes->parts->drain.processes, call->pid);
    const struct mapping *mapping = process ? process_mapping_at(process, call->caller) : NULL;
    struct object *object = mapping && mapping->image ? mapping->image->rules.object : NULL;
    if (!object || call->probe >= MAX_PROBES)
        return;
    uint64_t address = call->caller - mapping->bias;
    uint64_t key =
        hash_bytes(hash_mix(hash_mix(0, call->probe), address), &object->identity, sizeof object->identity);
    const struct segment *segment = object_segment_at(object, address);
    if (!segment || table_get(&probes->callers, key) || !table_put(&probes->callers, key, 1) ||
        !exits_follows_call(object, &mapping->image->rules.inferred, address))
        return;
    char path[OWN_PATH_SIZE];
    object_own_path(object, path);
    struct site site = {path, address - segment->address + segment->offset, 0};
    unsigned flags = probes->flags[call->probe] | PROBE_END | PROBE_AFTER_RETURN;
    struct error ignored; /* such calls are then counted as unfinished */
    add_sites(probes, &(struct probe){call->probe, flags, &site, 1, .waits = true}, &ignored);
}

static void unpin_the_gone(struct probes *probes)
{
    int_list gone = {0};
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&probes->pinned, &cursor));) {
        if (kill((pid_t)slot->key, 0) < 0 && errno == ESRCH)
            (void)vector_push(&gone, (int)slot->key);
    }
    for (size_t i = 0; i < gone.count; i++) {
        table_remove(&probes->pinned, (uint64_t)gone.items[i]);
        for (size_t at = 0; at < probes->sets.count; at++)
            uprobes_forget(&probes->sets.items[at], gone.items[i]);
    }
    free(gone.items);
}

/*
 * To save time the kernel swaps the inherited events of related tasks, and a task that exits then takes
 * another's probes with it. An event of the process's own ends the swapping, and keeps it probed.
 */
static void pin_children(struct probes *probes)
{
    unpin_the_gone(probes);
    int_list ids = target_ids(probes);
    for (size_t i = 0; i < ids.count; i++) {
        struct error ignored;
        pid_t id = ids.items[i];
        if (table_get(&probes->pinned, (uint64_t)id) || (kill(id, 0) < 0 && errno == ESRCH) ||
            !table_put(&probes->pinned, (uint64_t)id, 1))
            continue;
        for (size_t at = 0; at < probes->armed; at++)
            uprobes_cover(&probes->sets.items[at], id, false, &ignored);
    }
    free(ids.items);
}

void probes_keep_up(struct probes *probes, uint64_t time)
{
    struct session_parts *parts = probes->parts;
    if (probes->changes_seen != parts->changes.collected) {
        probes->changes_seen = parts->changes.collected;
        for (size_t i = 0; i < probes->sets.count; i++) {
            struct uprobes *set = &probes->sets.items[i];
            if (uprobes_go_stale(set) && !set->plan.is_end)
                parts->drain.counts.stale_probes += set->sites.count;
        }
        if (probes->must_pin && !probes->is_everywhere)
            pin_children(probes);
    }
    if (!probes->any_open || time < probes->next_look)
        return;
    probes->next_look = time + OVERDUE_NS;
    size_t cursor = 0, known = probes->callers.count;
    for (struct overdue_call call; pending_next_overdue(&parts->drain, &cursor, time - OVERDUE_NS, &call);)
        probe_caller(probes, &call);
    struct error ignored;
    if (probes->callers.count > known)
        arm_newest(probes, &ignored);
}

void probes_close(struct probes *probes)
{
    uprobes_close_all(probes->sets.items, probes->sets.count);
    free(probes->sets.items);
    file_close(&probes->tracefs);
    table_clear(&probes->covered);
    table_clear(&probes->pinned);
    table_clear(&probes->callers);
}
