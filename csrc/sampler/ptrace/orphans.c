/* A daemon's parent exits before we look, and one of our own ancestors adopts it. */
#include <unistd.h>

#include "base/clock.h"
#include "sampler/ptrace/parts.h"

void orphans_prepare(struct tracer *tracer)
{
    struct task_stat stat;
    pid_t session = getsid(0);
    for (pid_t pid = getppid(); tracer->ancestor_count < MOST_ANCESTORS && task_read_stat_of(pid, &stat);
         pid = stat.parent) {
        struct ancestor *ancestor = &tracer->ancestors[tracer->ancestor_count];
        ancestor->pid = pid;
        tracer->ancestor_count += stat.session == session && clock_getcpuclockid(pid, &ancestor->clock) == 0;
    }
    orphans_note_turn(tracer);
}

void orphans_note_turn(struct tracer *tracer)
{
    for (struct ancestor *each = tracer->ancestors; each < tracer->ancestors + tracer->ancestor_count;
         each++) {
        each->earlier_ns = each->later_ns;
        each->later_ns = clock_ns(each->clock);
    }
}

/* The stack is 0 in the middle of an exec, and for a process that we may not read. */
static bool is_copy_of(const struct task_stat *stat, const struct program *program)
{
    return stat->program.stack && stat->program.stack == program->stack;
}

/* A process that has not run has not forked. A container's first process is usually in our session. */
static bool is_adopted(const struct tracer *tracer, const struct task_stat *child)
{
    struct task_stat parent;
    if (child->parent == tracer->host.pid || !task_read_stat_of(child->parent, &parent) ||
        is_copy_of(child, &parent.program))
        return false;
    for (size_t i = 0; i < tracer->ancestor_count; i++) {
        const struct ancestor *each = &tracer->ancestors[i];
        if (each->pid == child->parent && parent.state == 'S' && clock_ns(each->clock) == each->earlier_ns)
            return true;
    }
    return parent.session != child->session;
}

/* The child still has its parent's stack, or else is in its process group. */
static const struct traced *find_kin(const struct tracer *tracer, const struct task_stat *stat)
{
    size_t cursor = 0;
    for (struct table_slot *slot; tracer->launched && (slot = table_next(&tracer->processes, &cursor));) {
        const struct traced *traced = table_pointer(slot->value);
        if (traced->follows && (is_copy_of(stat, &traced->program) || stat->group == traced->group))
            return traced;
    }
    return NULL;
}

/* The first judgement stands: later on, a shell that waits for its own child looks like one that adopted it.
 */
const struct traced *orphans_find_parent(struct tracer *tracer, pid_t pid, const struct task_stat *stat)
{
    const struct traced *kin = find_kin(tracer, stat);
    if (!kin || table_get(&tracer->strangers, (uint64_t)pid) == (uint64_t)stat->parent)
        return NULL;
    if (is_adopted(tracer, stat))
        return kin;
    table_put(&tracer->strangers, (uint64_t)pid, (uint64_t)stat->parent);
    return NULL;
}
