#include "symbolize/jit.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/memory.h"
#include "process/origin.h"
#include "symbolize/jit_file.h"

/* A version is one of these kinds, and a number: of an entry in a file, or of a moment. */
enum version_kind { LATEST, IN_MAP, IN_DUMP, AT_MOMENT };
#define KIND_SHIFT 30
#define NUMBER_MASK ((1U << KIND_SHIFT) - 1)
/* Moment 0 is before everything, so it finds the first code to be announced at an address. */
#define FIRST_TO_APPEAR ((uint32_t)AT_MOMENT << KIND_SHIFT)
#define INHERITED (JIT_LATEST + 1) /* whatever an ancestor had there at the fork */

#define MAX_ANCESTORS 32
#define REGION_UNIT 4096
#define MIN_MOMENT_NS (20 * NS_PER_MS)
#define MAX_MOMENTS (1 << 20)
#define REOPEN_NS (10 * NS_PER_MS)
#define CLOCK_SLACK_NS NS_PER_SECOND /* file times and start times are both coarse */

struct jit_source {
    atomic_int references;
    pthread_mutex_t lock; /* is taken before its parent's */
    struct jit_source *parent;
    uint64_t forked_ns;
    unsigned ancestors;
    int root, tmp;       /* both held: a container's /tmp leaves its root when its last process exits */
    bool is_in_our_root; /* then neither is */
    pid_t own_pid;       /* in its own namespace */
    uid_t user;
    uint64_t started_ns; /* CLOCK_REALTIME */
    struct jit_file map, dump;
    uint64_t read_at_ns, opened_at_ns;
    bool refused_map;
    VECTOR(uint64_t) moments;
};

static struct jit_source *open_source(pid_t pid, struct origin origin)
{
    struct jit_source *source = malloc(sizeof *source);
    if (!source)
        return NULL;
    char path[64];
    pid_t thread = live_thread(pid);
    snprintf(path, sizeof path, "/proc/%d/root", thread);
    *source = (struct jit_source){
        .references = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .own_pid = origin.own_pid,
        .user = origin.user,
        .started_ns = clock_ns(CLOCK_REALTIME) - origin.age_ns,
        .root = -1,
        .tmp = -1,
        .is_in_our_root = sees_our_files(thread),
        .map.fd = -1,
        .dump.fd = -1,
    };
    if (source->is_in_our_root)
        return source;
    source->root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (source->root >= 0) {
        struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                               .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
        source->tmp = (int)syscall(SYS_openat2, source->root, "/tmp", &how, sizeof how);
    } else {
        /* It has gone already. If it shared our /tmp, a map there is fresh and has its pid. */
        source->own_pid = pid;
        source->tmp = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    return source;
}

static void adopt(struct jit_source *source, struct jit_source *parent, uint64_t time_ns)
{
    if (!source || !parent || parent->ancestors >= MAX_ANCESTORS)
        return;
    atomic_fetch_add(&parent->references, 1);
    source->parent = parent;
    source->forked_ns = time_ns;
    source->ancestors = parent->ancestors + 1;
}

struct jit_source *jit_source_fork(struct jit_source *parent, pid_t pid, uint64_t time_ns)
{
    struct origin origin = origin_of(pid);
    origin.age_ns = clock_ns(CLOCK_MONOTONIC) - time_ns;
    struct jit_source *source = open_source(pid, origin);
    adopt(source, parent, time_ns);
    return source;
}

/* No fork was seen, so its ancestors are those that /proc shows. */
struct jit_source *jit_source_new(pid_t pid)
{
    pid_t line[MAX_ANCESTORS] = {pid};
    size_t count = 1;
    while (count < MAX_ANCESTORS && (line[count] = origin_forker(line[count - 1])))
        count++;
    struct jit_source *source = NULL;
    while (count--) {
        struct origin origin = origin_of(line[count]);
        struct jit_source *parent = source;
        source = open_source(line[count], origin);
        adopt(source, parent, clock_ns(CLOCK_MONOTONIC) - origin.age_ns + origin.error_ns);
        jit_source_free(parent);
    }
    return source;
}

static void destroy(struct jit_source *source)
{
    jit_file_close(&source->map);
    jit_file_close(&source->dump);
    file_close(&source->root);
    file_close(&source->tmp);
    free(source->moments.items);
    free(source);
}

void jit_source_free(struct jit_source *source)
{
    while (source && atomic_fetch_sub(&source->references, 1) == 1) {
        struct jit_source *parent = source->parent;
        destroy(source);
        source = parent;
    }
}

static bool is_same_file(int fd, const struct stat *other)
{
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == other->st_dev &&
           status.st_ino == other->st_ino;
}

/* Makes `file` follow the descriptor, unless it does already. Entries stay, since versions refer to them. */
static void follow(struct jit_file *file, int fd, const struct stat *status)
{
    if (is_same_file(file->fd, status)) {
        file_close(&fd);
        return;
    }
    file_close(&file->fd);
    *file = (struct jit_file){.fd = fd, .items = file->items, .code = file->code};
}

/* Anyone can write to /tmp, and an earlier process with the same pid may have left a map there. */
static void open_map(struct jit_source *source)
{
    char name[32];
    snprintf(name, sizeof name, "perf-%d.map", source->own_pid);
    int tmp = source->is_in_our_root ? open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC) : source->tmp;
    int fd = tmp < 0 ? -1 : file_open_regular(tmp, name);
    if (source->is_in_our_root)
        file_close(&tmp);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0) {
        uint64_t written_ns =
            (uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;
        source->refused_map = (status.st_uid != source->user && status.st_uid != 0) ||
                              written_ns + CLOCK_SLACK_NS < source->started_ns;
        if (!source->refused_map) {
            follow(&source->map, fd, &status);
            return;
        }
    }
    file_close(&fd);
}

/* A child keeps its parent's dump mapped. */
static bool is_inherited(const struct jit_source *source, const char *path, const struct stat *status)
{
    char own_name[32];
    snprintf(own_name, sizeof own_name, "jit-%d.dump", source->own_pid);
    bool is_so = source->dump.fd >= 0;
    for (struct jit_source *ancestor = source->parent; ancestor && !is_so; ancestor = ancestor->parent) {
        pthread_mutex_lock(&ancestor->lock);
        is_so = is_same_file(ancestor->dump.fd, status);
        pthread_mutex_unlock(&ancestor->lock);
    }
    return is_so && strcmp(basename(path), own_name) != 0;
}

void jit_source_add_dump(struct jit_source *source, const char *path)
{
    int fd =
        source && (source->root >= 0 || source->is_in_our_root) ? file_open_regular(source->root, path) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        file_close(&fd);
        return;
    }
    pthread_mutex_lock(&source->lock);
    if (is_inherited(source, path, &status))
        file_close(&fd);
    else
        follow(&source->dump, fd, &status);
    pthread_mutex_unlock(&source->lock);
}

/* Reads some of what has been written since the last time, and returns true if more is waiting. */
static bool read_more(struct jit_source *source)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (now - source->opened_at_ns >= REOPEN_NS) {
        source->opened_at_ns = now;
        open_map(source);
    }
    bool more = jit_file_read_map(&source->map, source->read_at_ns);
    more |= jit_file_read_dump(&source->dump, source->read_at_ns);
    if (!more)
        source->read_at_ns = now;
    return more;
}

/* A writer that buffers, as V8 does, leaves its file empty or cut in mid-record, and far behind. */
static bool dump_lags(const struct jit_source *source, uint64_t time_ns)
{
    const struct jit_file *dump = &source->dump;
    return dump->fd >= 0 && !dump->is_broken && !dump->code.is_full && time_ns > dump->last_ns &&
           (!dump->offset || (dump->has_times && dump->offset != dump->size));
}

/* Puts off the look-up by keeping the time. Moments lengthen while nothing is written, so that they stay few.
 */
static uint32_t moment_of(struct jit_source *source, uint64_t time_ns)
{
    size_t count = source->moments.count;
    uint64_t quiet_since = source->dump.last_ns ? source->dump.last_ns
                           : count              ? source->moments.items[0]
                                                : time_ns;
    uint64_t length = MIN_MOMENT_NS + (time_ns > quiet_since ? (time_ns - quiet_since) / 32 : 0);
    if (count < MAX_MOMENTS && (!count || time_ns > source->moments.items[count - 1] + length))
        (void)vector_push(&source->moments, time_ns);
    return FIRST_TO_APPEAR | (uint32_t)source->moments.count;
}

/* The entry that held the address then, or else the first that did later. */
static uint32_t own_version(const struct jit_source *source, uint64_t address, uint64_t time_ns)
{
    uint32_t number = jit_code_find(&source->dump.code, address, time_ns);
    if (number)
        return (uint32_t)IN_DUMP << KIND_SHIFT | number;
    number = jit_code_find(&source->map.code, address, time_ns);
    return number ? (uint32_t)IN_MAP << KIND_SHIFT | number : FIRST_TO_APPEAR;
}

static bool names_entry(uint32_t version)
{
    return version >> KIND_SHIFT == IN_MAP || version >> KIND_SHIFT == IN_DUMP;
}

static const struct jit_code *code_of(const struct jit_source *source, uint32_t version)
{
    return version >> KIND_SHIFT == IN_DUMP ? &source->dump.code : &source->map.code;
}

static const struct jit_entry *entry_of(const struct jit_source *source, uint32_t version)
{
    const struct jit_code *code = code_of(source, version);
    uint32_t position = (version & NUMBER_MASK) - 1;
    return names_entry(version) && position < code->entries.count ? &code->entries.items[position] : NULL;
}

static bool was_there(const struct jit_source *source, uint32_t version, uint64_t time_ns)
{
    const struct jit_entry *entry = entry_of(source, version);
    return entry && entry->since_ns <= time_ns;
}

/* The ancestor from which a process has the code at an address, locked; or NULL. */
static struct jit_source *lock_giver(const struct jit_source *source, uint64_t address, uint32_t *version)
{
    for (struct jit_source *parent; (parent = source->parent); source = parent) {
        pthread_mutex_lock(&parent->lock);
        if (source->forked_ns >= parent->read_at_ns)
            read_more(parent);
        uint32_t found = own_version(parent, address, source->forked_ns);
        if (was_there(parent, found, source->forked_ns)) {
            *version = found;
            return parent;
        }
        pthread_mutex_unlock(&parent->lock);
    }
    return NULL;
}

static uint32_t version_at(const struct jit_source *source, uint64_t address, uint64_t time_ns)
{
    uint32_t version = own_version(source, address, time_ns), unused;
    struct jit_source *giver =
        was_there(source, version, time_ns) ? NULL : lock_giver(source, address, &unused);
    if (giver)
        pthread_mutex_unlock(&giver->lock);
    return giver ? INHERITED : version;
}

uint32_t jit_source_version(struct jit_source *source, uint64_t address, uint64_t time_ns)
{
    if (!source)
        return JIT_LATEST;
    pthread_mutex_lock(&source->lock);
    /* Samples come in batches, and the first of a batch reads for all. */
    bool is_behind = time_ns >= source->read_at_ns && read_more(source);
    uint32_t version = dump_lags(source, time_ns) ? moment_of(source, time_ns)
                       : is_behind                ? JIT_LATEST
                                                  : version_at(source, address, time_ns);
    pthread_mutex_unlock(&source->lock);
    return version;
}

/* Lets go of the lock between steps, so that a large file does not hold up the drain thread. */
static void read_all(struct jit_source *source)
{
    for (; source; source = source->parent) {
        pthread_mutex_lock(&source->lock);
        for (source->opened_at_ns = 0; read_more(source);) {
            pthread_mutex_unlock(&source->lock);
            sched_yield();
            pthread_mutex_lock(&source->lock);
        }
        pthread_mutex_unlock(&source->lock);
    }
}

static uint32_t settle(const struct jit_source *source, uint64_t address, uint32_t version)
{
    uint32_t moment = version & NUMBER_MASK;
    uint64_t time_ns = moment && moment <= source->moments.count ? source->moments.items[moment - 1] : 0;
    return version_at(source, address, version == JIT_LATEST ? UINT64_MAX : time_ns);
}

static const char *why_unknown(const struct jit_source *source)
{
    if (source->map.code.is_full || source->dump.code.is_full)
        return "JIT map too large";
    if (source->map.fd >= 0 || source->dump.fd >= 0)
        return "not in the JIT map";
    return source->refused_map ? "JIT map of another process" : "no JIT map";
}

/* Above the version: one more than the number of pages from the region's start. */
uint64_t jit_place(uint32_t version, uint64_t address, uint64_t region)
{
    uint64_t pages = address / REGION_UNIT - region / REGION_UNIT + 1;
    return (pages > UINT32_MAX ? 0 : pages << 32) | version;
}

void jit_source_name(struct jit_source *source, uint64_t address, uint64_t place, struct answer *answer,
                     char *name, size_t size)
{
    uint32_t version = (uint32_t)place;
    uint64_t region = place >> 32 ? (address / REGION_UNIT + 1 - (place >> 32)) * REGION_UNIT : address;
    answer_reset(answer, "[jit]", region, "no JIT map");
    if (!source)
        return;
    bool is_settled = names_entry(version) || version == INHERITED;
    if (!is_settled)
        read_all(source);
    pthread_mutex_lock(&source->lock);
    version = is_settled ? version : settle(source, address, version);
    struct jit_source *giver = version == INHERITED ? lock_giver(source, address, &version) : NULL;
    const struct jit_source *holder = giver ? giver : source;
    const struct jit_entry *entry = entry_of(holder, version);
    if (entry) {
        snprintf(name, size, "%s", code_of(holder, version)->names.items + entry->name);
        answer_name(answer, name, entry->start);
    } else {
        answer->unknown = why_unknown(source);
    }
    if (giver)
        pthread_mutex_unlock(&giver->lock);
    pthread_mutex_unlock(&source->lock);
}
