#include "symbolize/kernel_log.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/vector.h"

#define MAX_ENTRIES 8192

struct logged_code {
    uint64_t start;
    uint32_t size;
    char name[116];
};

struct kernel_log {
    atomic_int references;
    pthread_mutex_t lock;
    VECTOR(struct logged_code) ring;
    size_t added;
};

struct kernel_log *kernel_log_new(void)
{
    struct kernel_log *log = malloc(sizeof *log);
    if (log)
        *log = (struct kernel_log){.references = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    return log;
}

struct kernel_log *kernel_log_ref(struct kernel_log *log)
{
    if (log)
        atomic_fetch_add(&log->references, 1);
    return log;
}

void kernel_log_unref(struct kernel_log *log)
{
    if (!log || atomic_fetch_sub(&log->references, 1) > 1)
        return;
    free(log->ring.items);
    free(log);
}

void kernel_log_add(struct kernel_log *log, uint64_t start, uint32_t size, const char *name)
{
    if (!log)
        return;
    struct logged_code code = {.start = start, .size = size};
    snprintf(code.name, sizeof code.name, "%s", name);
    pthread_mutex_lock(&log->lock);
    if (log->ring.count == MAX_ENTRIES || vector_push(&log->ring, code))
        log->ring.items[log->added++ % MAX_ENTRIES] = code;
    pthread_mutex_unlock(&log->lock);
}

bool kernel_log_find(struct kernel_log *log, uint64_t address, uint64_t *start, char *name, size_t size)
{
    if (!log)
        return false;
    bool found = false;
    pthread_mutex_lock(&log->lock);
    for (size_t age = 1; !found && age <= log->ring.count; age++) {
        const struct logged_code *code = &log->ring.items[(log->added - age) % MAX_ENTRIES];
        found = address - code->start < code->size;
        if (found) {
            *start = code->start;
            snprintf(name, size, "%s", code->name);
        }
    }
    pthread_mutex_unlock(&log->lock);
    return found;
}
