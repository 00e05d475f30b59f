#include "sampler/bpf/programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/embed.h"
#include "perf/dither.h"
#include "sampler/bpf/kernel_offsets.h"
#include "sampler/sample.h"

#define MACHINE_PID_NAMESPACE 0xeffffffcU
#define KERNEL_WALKERS_MAP "after_kernel"
#define CPUS_FOR_A_RING 16
#define HASH_ENTRY_OVERHEAD 64
#define FEWEST_DESCRIPTORS 36 /* for maps, programs and events, and two to open a file with */

EMBED(prof_bpf_object, PROF_BPF_FOLDER "/sampler.bpf.o");

const char *const bpf_program_names[PROGRAM_COUNT] = {
    "on_event", "on_tracepoint", "on_switch",    "on_call",   "on_waking", "on_wake",
    "on_tick",  "on_first_wake", "on_each_task", "on_return", "on_fork",
};
static const char *const walker_tables[WALKING_PROGRAMS] = {"after_event", "after_tracepoint", "after_switch",
                                                            "after_call", "after_waking"};

libbpf_print_fn_t bpf_hush(void)
{
    return getenv("PROF_DEBUG") ? NULL : libbpf_set_print(NULL);
}

void bpf_unhush(libbpf_print_fn_t printer)
{
    if (printer)
        libbpf_set_print(printer);
}

/* Finds the common reasons for failure without the cost of trying, and in plainer words. */
static int check_machine(struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[2] = {0};
    if (syscall(SYS_capget, &header, data) < 0)
        return error_errno(error, "cannot read our capabilities");
    uint64_t have = data[0].effective | (uint64_t)data[1].effective << 32;
    bool bpf = have >> CAP_BPF & 1, perfmon = have >> CAP_PERFMON & 1;
    if (!(have >> CAP_SYS_ADMIN & 1) && !(bpf && perfmon))
        return error_set(error, EPERM, "BPF needs root, or the capabilit%s",
                         bpf       ? "y CAP_PERFMON"
                         : perfmon ? "y CAP_BPF"
                                   : "ies CAP_BPF and CAP_PERFMON");
    struct utsname system = {0};
    char *rest;
    uname(&system);
    long major = strtol(system.release, &rest, 10), minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    if (major * 100 + minor < 601)
        return error_set(error, ENOSYS, "BPF sampling needs Linux 6.1 or later, and this is %s",
                         system.release);
    if (access(KERNEL_TYPES_PATH, R_OK) < 0 && errno == ENOENT)
        return error_set(error, ENOSYS, "BPF sampling needs a kernel built with BTF (CONFIG_DEBUG_INFO_BTF)");
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < FEWEST_DESCRIPTORS)
        return error_set(error, ENOSYS,
                         "BPF sampling needs at least %d file descriptors, and 'ulimit -n' is %d",
                         FEWEST_DESCRIPTORS, (int)files.rlim_cur);
    return 0;
}

/* Lockdown takes away the helper that reads the kernel, so that programs fail as if they were invalid. */
static bool is_locked_down(void)
{
    const struct bpf_insn code[] = {
        {BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_10, 0, 0},
        {BPF_ALU64 | BPF_ADD | BPF_K, BPF_REG_1, 0, 0, -8}, /* NOLINT(misc-redundant-expression) */
        {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2, 0, 0, 8},
        {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3, 0, 0, 0},
        {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_probe_read_kernel},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    int fd = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "Dual MIT/GPL", code, ARRAY_LENGTH(code), NULL);
    if (fd >= 0)
        close(fd);
    return fd == -EINVAL;
}

static void load_no_programs(struct bpf_object *object)
{
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(object, each));)
        bpf_program__set_autoload(each, false);
}

static void choose_programs(struct bpf_programs *programs, const struct session_options *options)
{
    size_t tracepoints = 0;
    for (size_t i = 0; i < options->event_count; i++)
        tracepoints += options->events[i].type == PERF_TYPE_TRACEPOINT;
    const bool needed[PROGRAM_COUNT] = {
        [ON_TICK] = options->event_count > tracepoints,
        [ON_EVENT] = options->event_count > tracepoints,
        [ON_TRACEPOINT] = tracepoints > 0,
        [ON_SWITCH] = options->blocked,
        [ON_WAKING] = options->wakers,
        [ON_WAKE] = options->blocked,
        [ON_FIRST_WAKE] = options->preempted,
        [ON_EACH_TASK] = options->blocked,
        [ON_CALL] = options->probes,
        [ON_RETURN] = options->probes,
        [ON_FORK] = true,
    };
    load_no_programs(programs->object);
    for (int i = 0; i < PROGRAM_COUNT; i++)
        bpf_program__set_autoload(bpf_object__find_program_by_name(programs->object, bpf_program_names[i]),
                                  needed[i]);
    for (int i = 0; i < WALKING_PROGRAMS; i++)
        bpf_map__set_autocreate(bpf_object__find_map_by_name(programs->object, walker_tables[i]),
                                needed[i] && (options->runtime || i == ON_EVENT));
}

static struct bpf_map *find_map(const struct bpf_programs *programs, const char *name)
{
    return bpf_object__find_map_by_name(programs->object, name);
}

static struct bpf_map *find_ring(const struct bpf_programs *programs, unsigned number)
{
    return find_map(programs, (const char[]){'r', 'i', 'n', 'g', (char)('0' + number), 0});
}

static int map_fd(const struct bpf_programs *programs, const char *name)
{
    return bpf_map__fd(find_map(programs, name));
}

/* Room for each CPU to copy a few deep stacks before the drain thread comes; more where samples flood, or
 * where a thousand processes may be new at once. */
static size_t ring_size_for(const struct session_options *options)
{
    size_t size = options->blocked || options->calls ? 32 << 20 : options->wide ? 8 << 20 : 2 << 20;
    for (size_t i = 0; i < options->event_count; i++) {
        const struct perf_event_attr *event = &options->events[i];
        if (!event_is_clock(event) && !event->freq)
            return 32 << 20;
        /* That is for a thousand samples a second. */
        for (__u64 period = event->sample_period; event_is_clock(event) && period < 500000 && size < 16 << 20;
             period *= 2)
            size *= 2;
    }
    return size;
}

static void size_map(const struct bpf_programs *programs, const char *name, bool is_needed, __u32 entries)
{
    bpf_map__set_autocreate(find_map(programs, name), is_needed);
    bpf_map__set_max_entries(find_map(programs, name), is_needed ? entries : 0);
}

static int configure(struct bpf_programs *programs, const struct session_options *options,
                     const struct kernel_offsets *offsets)
{
    int cpus = libbpf_num_possible_cpus();
    struct stat namespace;
    if (cpus <= 0 || stat("/proc/self/ns/pid", &namespace) < 0)
        return cpus <= 0 ? cpus : -errno;
    size_t size = ring_size_for(options);
    size_t online = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    programs->ring_count = options->rings ? options->rings : 1;
    while (!options->rings && programs->ring_count < MAX_RINGS &&
           (size_t)programs->ring_count * CPUS_FOR_A_RING < online)
        programs->ring_count *= 2;
    while (size * programs->ring_count < online << 19 && size < 16 << 20)
        size *= 2;
    programs->ring_size = options->buffer ? options->buffer : size;
    programs->settings = (struct settings){
        .address_mask = user_address_mask(),
        .ring_size = programs->ring_size,
        .pid_namespace = namespace.st_ino == MACHINE_PID_NAMESPACE ? 0 : (__u32) namespace.st_ino,
        .slots = options->blocked || options->probes ? SCRATCH_SLOTS : 1,
        .depth = options->depth,
        .ring_mask = programs->ring_count - 1,
        .offsets = *offsets,
        .kernel_stacks = options->kernel_stacks,
        .user_stacks = options->user_stacks,
        .runtimes = options->runtime != 0,
        .follow = options->follow,
        .preempted = options->preempted,
        .calls = options->calls,
        .values = options->values,
        .end_values = options->end_values,
        .scopes = (__u8)options->scopes_of_probes,
        .with_address = (__u8)options->with_address,
    };
    for (size_t i = 0; i < options->event_count; i++)
        programs->settings.precise |= options->events[i].precise_ip != 0;
    for (unsigned i = 0; i < MAX_RINGS; i++) {
        bpf_map__set_autocreate(find_ring(programs, i), i < programs->ring_count);
        bpf_map__set_max_entries(find_ring(programs, i),
                                 i < programs->ring_count ? (__u32)programs->ring_size : 0);
    }
    bpf_map__set_max_entries(find_map(programs, "scratch"), (__u32)cpus * programs->settings.slots);
    /* Each CPU holds on to a batch of an LRU table's free entries. */
    bpf_map__set_max_entries(find_map(programs, "processes"),
                             (options->wide ? 8192 : 1024) + 128 * (__u32)cpus);
    bpf_map__set_max_entries(find_map(programs, "blocks"),
                             (options->wide ? 65536 : 16384) + 128 * (__u32)cpus);
    __u32 spare = 128 * (__u32)cpus, scoped = options->scopes_of_probes * MAX_SCOPED_THREADS + spare;
    size_map(programs, "calls", options->calls, MAX_CALLS + spare);
    size_map(programs, "displaced", options->calls, MAX_DISPLACED_CALLS + spare);
    size_map(programs, "kept_inputs", options->end_values, MAX_CALLS + spare);
    size_map(programs, "sites", options->probes, MAX_SITES);
    size_map(programs, "plans", options->values, MAX_PLANS);
    size_map(programs, "open_scopes", options->scopes_of_probes, scoped);
    size_map(programs, "scope_values", options->scopes_of_probes, 2 * scoped);
    bpf_map__set_autocreate(find_map(programs, KERNEL_WALKERS_MAP), false);
    return bpf_map__set_initial_value(find_map(programs, SETTINGS_MAP), &programs->settings,
                                      sizeof programs->settings);
}

struct bpf_object *bpf_programs_open(void)
{
    LIBBPF_OPTS(bpf_object_open_opts, how, .object_name = "prof");
    return bpf_object__open_mem(prof_bpf_object, (size_t)(prof_bpf_object_end - prof_bpf_object), &how);
}

int bpf_programs_share(const struct bpf_programs *programs, struct bpf_object *object,
                       const struct settings *settings, int kernel_walkers)
{
    int result = 0;
    load_no_programs(object);
    for (struct bpf_map *map = NULL; !result && (map = bpf_object__next_map(object, map));) {
        const char *name = bpf_map__name(map);
        const struct bpf_map *first = find_map(programs, name);
        if (strcmp(name, SETTINGS_MAP) == 0)
            result = bpf_map__set_initial_value(map, settings, sizeof *settings);
        else if (strcmp(name, "workspaces") == 0)
            result = bpf_map__set_max_entries(map, bpf_map__max_entries(find_map(programs, "scratch")));
        else if (strcmp(name, KERNEL_WALKERS_MAP) == 0 && kernel_walkers >= 0)
            result = bpf_map__reuse_fd(map, kernel_walkers);
        else if (first && !bpf_map__is_internal(map))
            result = bpf_map__autocreate(first) ? bpf_map__reuse_fd(map, bpf_map__fd(first))
                                                : bpf_map__set_autocreate(map, false);
    }
    return result;
}

static int load(struct bpf_programs *programs, const struct session_options *options,
                const struct kernel_offsets *offsets)
{
    if (!(programs->object = bpf_programs_open()))
        return -errno;
    choose_programs(programs, options);
    int result = configure(programs, options, offsets);
    return result ? result : bpf_object__load(programs->object);
}

static size_t bytes_of_maps(const struct bpf_programs *programs)
{
    size_t total = 0;
    for (const struct bpf_map *map = NULL; (map = bpf_object__next_map(programs->object, map));) {
        size_t entry = bpf_map__value_size(map);
        if (bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF)
            entry = 1;
        else if (bpf_map__type(map) == BPF_MAP_TYPE_LRU_HASH)
            entry += bpf_map__key_size(map) + HASH_ENTRY_OVERHEAD;
        else if (bpf_map__type(map) == BPF_MAP_TYPE_HASH)
            entry = 16; /* its buckets; entries come as they are used */
        total += entry * bpf_map__max_entries(map);
    }
    return total;
}

static bool link_event_programs(const struct bpf_programs *programs)
{
    int table = map_fd(programs, walker_tables[ON_EVENT]);
    return bpf_map_update_elem(table, &(__u32){WAY_BACK}, &programs->fds[ON_EVENT], 0) == 0 &&
           bpf_map_update_elem(table, &(__u32){FOR_KERNEL_FRAMES}, &programs->fds[ON_TICK], 0) == 0;
}

int bpf_programs_load(struct bpf_programs *programs, const struct session_options *options,
                      struct error *error)
{
    struct kernel_offsets offsets;
    if (check_machine(error) < 0 || kernel_offsets_read(&offsets, error) < 0)
        return -1;
    libbpf_print_fn_t printer = bpf_hush();
    int result = load(programs, options, &offsets);
    bpf_unhush(printer);
    if (result == -EINVAL && is_locked_down())
        return error_set(error, EPERM,
                         "the kernel is in lockdown (confidentiality), where BPF may not read it");
    errno = -result;
    if (result == -EPERM)
        return error_set(error, EPERM, "BPF is not allowed here, as in a user namespace or under seccomp");
    if (result)
        return error_errno(error, "cannot load the BPF programs (PROF_DEBUG=1 shows the kernel's reason)");
    for (int i = 0; i < PROGRAM_COUNT; i++)
        programs->fds[i] =
            bpf_program__fd(bpf_object__find_program_by_name(programs->object, bpf_program_names[i]));
    for (int i = 0; i < WALKING_PROGRAMS; i++)
        programs->walkers[i] =
            programs->fds[i] >= 0 && options->runtime ? map_fd(programs, walker_tables[i]) : -1;
    if (programs->fds[ON_EVENT] >= 0 && !link_event_programs(programs))
        return error_errno(error, "cannot link the BPF programs");
    for (unsigned i = 0; i < programs->ring_count; i++)
        programs->rings[i] = bpf_map__fd(find_ring(programs, i));
    programs->counts = map_fd(programs, "counts");
    programs->targets = map_fd(programs, "targets");
    programs->processes = map_fd(programs, "processes");
    programs->blocks = map_fd(programs, "blocks");
    programs->sites = map_fd(programs, "sites");
    programs->plans = map_fd(programs, "plans");
    programs->map_bytes = bytes_of_maps(programs);
    void *shared =
        mmap(NULL, sizeof(struct shared), PROT_READ | PROT_WRITE, MAP_SHARED, map_fd(programs, "shared"), 0);
    if (shared == MAP_FAILED)
        return error_errno(error, "cannot map the BPF tables");
    programs->shared = shared;
    return 0;
}

void bpf_programs_count(const struct bpf_programs *programs, struct session_counts *counts)
{
    int cpus = libbpf_num_possible_cpus();
    struct cpu_counts *each = cpus > 0 ? calloc((size_t)cpus, sizeof *each) : NULL;
    __u32 zero = 0;
    if (each && bpf_map_lookup_elem(programs->counts, &zero, each) == 0) {
        for (int cpu = 0; cpu < cpus; cpu++) {
            counts->taken += each[cpu].taken;
            counts->filtered += each[cpu].filtered;
            counts->lost[LOSS_RING] += each[cpu].ring_full;
            counts->lost[LOSS_BUSY] += each[cpu].busy;
            counts->kernel_ns += each[cpu].spent;
            counts->untracked += each[cpu].untracked;
        }
    }
    free(each);
    counts->kernel_bytes = programs->map_bytes;
    counts->buffer = programs->ring_size * programs->ring_count;
}

void bpf_programs_close(struct bpf_programs *programs)
{
    if (programs->shared)
        munmap(programs->shared, sizeof *programs->shared);
    bpf_object__close(programs->object);
}
