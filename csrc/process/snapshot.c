#include "process/snapshot.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"

#define MAX_MAPS_SIZE (256 << 20)

/* Reads a number and the character that must follow it. */
static bool read_field(const char **at, int base, char separator, uint64_t *value)
{
    char *end;
    *value = strtoull(*at, &end, base);
    bool sound = end != *at && *end == separator;
    *at = sound ? end + 1 : end;
    return sound;
}

bool maps_parse_line(const char *line, struct mapped *mapped)
{
    uint64_t major, minor;
    *mapped = (struct mapped){0};
    if (!read_field(&line, 16, '-', &mapped->start) || !read_field(&line, 16, ' ', &mapped->end) ||
        strnlen(line, 5) < 5 || line[2] != 'x')
        return false;
    line += 5;
    if (!read_field(&line, 16, ' ', &mapped->offset) || !read_field(&line, 16, ':', &major) ||
        !read_field(&line, 16, ' ', &minor) || !read_field(&line, 10, ' ', &mapped->inode))
        return false;
    mapped->device = makedev((unsigned)major, (unsigned)minor);
    mapped->path = line + strspn(line, " ");
    return true;
}

static char *read_task_file(pid_t tid, const char *name, size_t limit)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
    return file_read_all(path, limit, NULL);
}

/* Returns how many lines there were, or -1. */
static int apply_maps(struct processes *processes, struct process *process, pid_t tid)
{
    char *text = read_task_file(tid, "maps", MAX_MAPS_SIZE), *rest = text;
    int lines = text ? 0 : -1;
    /* These paths start from our root; the kernel's records, and we, want them from the process's own. */
    char link[64], root[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/root", tid);
    ssize_t length = text ? readlink(link, root, sizeof root) : 0;
    for (char *line; (line = strsep(&rest, "\n")) && *line; lines++) {
        struct mapped mapped;
        if (!maps_parse_line(line, &mapped))
            continue;
        if (length > 1 && strncmp(mapped.path, root, (size_t)length) == 0 && mapped.path[length] == '/')
            mapped.path += length;
        process_map(processes, process, tid, &mapped);
    }
    free(text);
    return lines;
}

int process_snapshot(struct processes *processes, struct process *process)
{
    int lines = apply_maps(processes, process, process->pid);
    if (lines > 0)
        return 0;
    int failure = lines < 0 ? errno : 0;
    /* Once the main thread has exited, only the others show the address space. */
    char path[64];
    int_list tids = {0};
    snprintf(path, sizeof path, "/proc/%d/task", process->pid);
    file_list_ids(path, &tids);
    for (size_t i = 0; i < tids.count && lines <= 0; i++)
        lines = tids.items[i] == process->pid ? 0 : apply_maps(processes, process, tids.items[i]);
    free(tids.items);
    return lines > 0 ? 0 : failure;
}

void thread_snapshot(struct thread *thread, pid_t tid)
{
    if (thread->comm[0])
        return;
    char *text = read_task_file(tid, "comm", 256);
    size_t length = text ? strlen(text) : 0;
    snprintf(thread->comm, COMM_SIZE, "%.*s", length > 1 ? (int)length - 1 : 1, length > 1 ? text : "?");
    free(text);
}

pid_t process_of_thread(pid_t tid)
{
    char *text = read_task_file(tid, "status", 1 << 20);
    const char *line = text ? strstr(text, "\nTgid:") : NULL;
    pid_t pid = line ? (pid_t)strtol(line + 6, NULL, 10) : 0;
    free(text);
    return pid;
}
