#include "perf/tracefs.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define GROUP "prof"
/* The kernel keeps an event that is in use. This covers the time between defining one and using it. */
#define YOUNG_NS (30 * NS_PER_SECOND)

int tracefs_mount(bool writable)
{
    int root = -1, context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        root = fsmount(context, FSMOUNT_CLOEXEC, writable ? 0 : MOUNT_ATTR_RDONLY);
    file_close(&context);
    return root;
}

/* Its time, which also tells a later sweep its age. */
uint64_t tracefs_new_event(void)
{
    uint64_t now = clock_ns(CLOCK_REALTIME);
    while (clock_ns(CLOCK_REALTIME) == now) {
    }
    return now;
}

static bool command(int root, const char *line)
{
    /* O_TRUNC would remove everyone's probes. */
    int fd = openat(root, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
    bool done = fd >= 0 && write(fd, line, strlen(line)) > 0;
    file_close(&fd);
    return done;
}

bool tracefs_add_uprobe(int root, uint64_t event, int file, uint64_t offset, uint64_t semaphore,
                        bool at_return)
{
    char line[128];
    snprintf(line, sizeof line,
             "%c:" GROUP "/at%" PRIu64 " /proc/thread-self/fd/%d:%#" PRIx64 "(%#" PRIx64 ")\n",
             at_return ? 'r' : 'p', event, file, offset, semaphore);
    return command(root, line);
}

uint64_t tracefs_event_id(int root, uint64_t event)
{
    char path[128];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d/events/" GROUP "/at%" PRIu64 "/id", root, event);
    char *text = file_read_all(path, 64, NULL);
    uint64_t id = text ? strtoull(text, NULL, 10) : 0;
    free(text);
    return id;
}

void tracefs_remove_event(int root, uint64_t event)
{
    char line[64];
    snprintf(line, sizeof line, "-:" GROUP "/at%" PRIu64 "\n", event);
    command(root, line);
}

void tracefs_sweep(int root)
{
    char path[64];
    struct dirent **entries = NULL;
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d/events/" GROUP, root);
    int count = scandir(path, &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        uint64_t event = strncmp(name, "at", 2) == 0 ? strtoull(name + 2, NULL, 10) : 0;
        if (event && event + YOUNG_NS < clock_ns(CLOCK_REALTIME))
            tracefs_remove_event(root, event);
        free(entries[i]);
    }
    free(entries);
}
