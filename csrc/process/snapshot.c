#include "process/snapshot.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"

#define MAX_MAPS_SIZE (256 << 20)
#define MAX_STAND_INS 8
#define MAX_SEGMENT_GAP (4 << 20) /* left by aligning them to huge pages */

/* Reads a number and the character that must follow it. */
static bool read_field(const char **at, int base, char separator, uint64_t *value)
{
    char *end;
    *value = strtoull(*at, &end, base);
    bool sound = end != *at && *end == separator;
    *at = sound ? end + 1 : end;
    return sound;
}

/* `access` is left at the four letters of its permissions. */
static bool parse_line(const char *line, struct mapped *mapped, const char **access)
{
    uint64_t major, minor;
    *mapped = (struct mapped){0};
    if (!read_field(&line, 16, '-', &mapped->start) || !read_field(&line, 16, ' ', &mapped->end) ||
        strnlen(line, 5) < 5)
        return false;
    *access = line;
    line += 5;
    if (!read_field(&line, 16, ' ', &mapped->offset) || !read_field(&line, 16, ':', &major) ||
        !read_field(&line, 16, ' ', &minor) || !read_field(&line, 10, ' ', &mapped->inode))
        return false;
    mapped->device = makedev((unsigned)major, (unsigned)minor);
    mapped->path = line + strspn(line, " ");
    return true;
}

bool maps_parse_line(const char *line, struct mapped *mapped)
{
    const char *access;
    return parse_line(line, mapped, &access) && access[2] == 'x';
}

static char *read_task_file(pid_t tid, const char *name, size_t limit)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
    return file_read_all(path, limit, NULL);
}

/* A loader maps privately. Merely to open a database that we share with our host would drop its locks. */
static bool may_be_program(const struct mapped *mapped, const char *access)
{
    return mapped->inode && access[3] == 'p' && !mapped_is_anonymous(mapped);
}

static bool is_near(uint64_t end, uint64_t start)
{
    return end && start - end <= MAX_SEGMENT_GAP;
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
    /* The rest of a file stays mapped around its copied code, though none of that need be executable. */
    struct mapped file = {0};
    address_list waiting = {0}; /* the anonymous code since that file */
    for (char *line; (line = strsep(&rest, "\n")) && *line; lines++) {
        struct mapped mapped;
        const char *access;
        if (!parse_line(line, &mapped, &access))
            continue;
        if (length > 1 && strncmp(mapped.path, root, (size_t)length) == 0 && mapped.path[length] == '/')
            mapped.path += length;
        if (processes->keeps_regions)
            regions_add(&process->regions, &mapped);
        if (access[2] == 'x')
            process_map(processes, process, tid, &mapped);
        const struct mapping *mapping = process_mapping_at(process, mapped.start);
        if (access[2] == 'x' && mapping && !mapping->image) {
            if (is_near(file.end, mapped.start))
                process_suspect_copy(process, tid, mapped.start, &file);
            (void)vector_push(&waiting, mapped.start);
        } else if (may_be_program(&mapped, access)) {
            for (file = mapped; waiting.count;) {
                mapping = process_mapping_at(process, waiting.items[--waiting.count]);
                if (mapping && is_near(mapping->end, file.start))
                    process_suspect_copy(process, tid, mapping->start, &file);
            }
        }
    }
    free(waiting.items);
    free(text);
    return lines;
}

static int snapshot(struct processes *processes, struct process *process)
{
    int lines = apply_maps(processes, process, process->pid);
    if (lines > 0)
        return 0;
    int failure = lines < 0 ? errno : 0;
    /* The thread that stands in may exit too. */
    for (int round = 0; round < MAX_STAND_INS && lines <= 0; round++) {
        pid_t thread = live_thread(process->pid);
        if (!thread || thread == process->pid)
            break;
        lines = apply_maps(processes, process, thread);
        failure = lines < 0 && errno != ENOENT && errno != ESRCH ? errno : failure;
    }
    return lines > 0 ? 0 : failure;
}

int process_snapshot(struct processes *processes, struct process *process)
{
    int failure = snapshot(processes, process);
    processes->images.out_of_descriptors += is_out_of_descriptors(failure) && !process->is_unread;
    process->is_unread = is_out_of_descriptors(failure);
    process->has_loose_ends |= process->is_unread;
    return failure;
}

uint64_t snapshot_code_hash(pid_t tid)
{
    char *text = read_task_file(tid, "maps", MAX_MAPS_SIZE), *rest = text;
    uint64_t hash = 0;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *access = strchr(line, ' ');
        if (access && strnlen(access, 4) == 4 && access[3] == 'x' && strchr(access, '/'))
            hash = hash_bytes(hash, line, strlen(line));
    }
    free(text);
    return hash;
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
