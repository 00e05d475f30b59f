#include "process/origin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define FORKED_WITHOUT_EXEC 0x40

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum { PARENT = 4, FLAGS = 9, START_TIME = 22, START_STACK = 28, FIELD_COUNT };

static char *read_proc(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return file_read_all(path, 1 << 20, NULL);
}

/* The last number on a line of /proc/PID/status. */
static long last_number(const char *status, const char *label, long absent)
{
    const char *line = status ? strstr(status, label) : NULL;
    const char *end = line ? strchr(line + 1, '\n') : NULL;
    const char *tab = end ? memrchr(line, '\t', (size_t)(end - line)) : NULL;
    return tab ? strtol(tab, NULL, 10) : absent;
}

static bool read_fields(pid_t pid, uint64_t fields[FIELD_COUNT])
{
    char *stat = read_proc(pid, "stat"), *field = stat ? strrchr(stat, ')') : NULL;
    for (int number = 3; field && number < FIELD_COUNT && (field = strchr(field + 1, ' ')); number++)
        fields[number] = strtoull(field, NULL, 10);
    bool is_whole = field;
    free(stat);
    return is_whole;
}

struct origin origin_of(pid_t pid)
{
    char *status = read_proc(pid, "status");
    uint64_t fields[FIELD_COUNT] = {0}, tick = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    struct origin origin = {
        .own_pid = (pid_t)last_number(status, "\nNSpid:", pid),
        .user = (uid_t)last_number(status, "\nUid:", geteuid()),
        .age_ns = read_fields(pid, fields) ? clock_ns(CLOCK_BOOTTIME) - fields[START_TIME] * tick : 0,
        .error_ns = tick,
    };
    free(status);
    return origin;
}

/* A parent that has since called exec, or that only adopted the process, has its stack elsewhere. */
pid_t origin_forker(pid_t pid)
{
    uint64_t own[FIELD_COUNT] = {0}, above[FIELD_COUNT] = {0};
    bool is_fork = read_fields(pid, own) && own[FLAGS] & FORKED_WITHOUT_EXEC && own[START_STACK] &&
                   read_fields((pid_t)own[PARENT], above) && above[START_STACK] == own[START_STACK];
    return is_fork ? (pid_t)own[PARENT] : 0;
}
