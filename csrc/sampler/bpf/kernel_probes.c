#include "sampler/bpf/kernel_probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

struct bpf_program *kernel_probe_choose(const struct kernel_probe *probe, struct bpf_object *object,
                                        bool is_end)
{
    static const char *const names[2][2] = {{"on_kprobe", "on_kretprobe"}, {"on_fentry", "on_fexit"}};
    struct bpf_program *program = bpf_object__find_program_by_name(object, names[probe->by_fentry][is_end]);
    if (!probe->by_fentry || bpf_program__set_attach_target(program, 0, probe->function) == 0) {
        bpf_program__set_autoload(program, true);
        return program;
    }
    /* The search has opened the types of the kernel's modules, which libbpf 1.1 closes only in a load. */
    int code = errno;
    bpf_object__load(object);
    errno = code;
    return NULL;
}

static void close_one(struct kernel_probe *probe)
{
    for (int i = 0; i < 2; i++) {
        bpf_link__destroy(probe->links[i]);
        probe->links[i] = NULL;
    }
    bpf_object__close(probe->object);
    probe->object = NULL;
    file_close(&probe->walkers);
}

static bool attach(struct kernel_probe *probe, const struct bpf_programs *programs)
{
    int count = probe->settings.kernel_cookie & PROBE_RETURNS ? 2 : 1;
    struct bpf_program *chosen[2];
    probe->walkers = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, NULL, 4, 4, WAY_BACK + 1, NULL);
    if (probe->walkers < 0 || !(probe->object = bpf_programs_open()) ||
        bpf_programs_share(programs, probe->object, &probe->settings, probe->walkers))
        return false;
    for (int i = 0; i < count; i++) {
        if (!(chosen[i] = kernel_probe_choose(probe, probe->object, i)))
            return false;
    }
    if (bpf_object__load(probe->object))
        return false;
    probe->program = bpf_program__fd(chosen[0]);
    /* The end comes first, so that no call starts whose end would be missed. */
    for (int i = count; i-- > 0;) {
        probe->links[i] = probe->by_fentry ? bpf_program__attach_trace(chosen[i])
                                           : bpf_program__attach_kprobe(chosen[i], i, probe->function);
        if (!probe->links[i])
            return false;
    }
    return true;
}

/* Returns 0, or an errno. */
static int try_way(struct kernel_probe *probe, const struct bpf_programs *programs, bool by_fentry)
{
    probe->by_fentry = by_fentry;
    libbpf_print_fn_t printer = bpf_hush();
    int failure = attach(probe, programs) ? 0 : errno ? errno : EINVAL;
    if (failure)
        close_one(probe);
    bpf_unhush(printer);
    return failure;
}

int kernel_probes_add(struct kernel_probes *probes, const struct bpf_programs *programs,
                      const struct probe *probe, struct error *error)
{
    if (probes->count == MAX_KERNEL_PROBES)
        return error_set(error, E2BIG, "a session probes at most %d of the kernel's functions",
                         MAX_KERNEL_PROBES);
    struct kernel_probe *added = &probes->items[probes->count];
    snprintf(added->function, sizeof added->function, "%s", probe->kernel_function);
    added->settings = programs->settings;
    added->settings.kernel_cookie = probe->number | probe->flags;
    added->settings.kernel_slot = (__u32)probes->count;
    bool has_kprobes = access("/sys/bus/event_source/devices/kprobe", F_OK) == 0;
    int first = try_way(added, programs, true);
    int second = first && has_kprobes ? try_way(added, programs, false) : first;
    if (!second) {
        probes->count++;
        return 0;
    }
    if (first == ESRCH && (!has_kprobes || second == ENOENT))
        return error_set(error, ENOENT, "cannot probe %s: the kernel has no such function; it may be inlined",
                         added->function);
    return error_set(error, second, "cannot probe the kernel's %s, by fentry (%s) or by a kprobe (%s)",
                     added->function, strerror(first),
                     has_kprobes ? strerror(second) : "this kernel has none");
}

void kernel_probes_close(struct kernel_probes *probes)
{
    while (probes->count)
        close_one(&probes->items[--probes->count]);
}
