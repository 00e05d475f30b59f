#include "sampler/bpf/walkers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "runtime/registry.h"

static int enter(int table, int followed, __u32 runtime, const struct bpf_program *walker)
{
    int result = bpf_map_update_elem(table, &(__u32){WAY_BACK}, &followed, 0);
    return result ? result : bpf_map_update_elem(table, &runtime, &(int){bpf_program__fd(walker)}, 0);
}

static int load(struct bpf_object *object, const struct bpf_programs *programs, __u32 runtime)
{
    struct bpf_program *walkers[WALKING_PROGRAMS];
    int result = bpf_programs_share(programs, object, &programs->settings, -1);
    for (int i = 0; i < WALKING_PROGRAMS; i++) {
        walkers[i] = bpf_object__find_program_by_name(object, bpf_program_names[i]);
        bpf_program__set_autoload(walkers[i], programs->walkers[i] >= 0);
    }
    result = result ? result : bpf_object__load(object);
    for (int i = 0; i < WALKING_PROGRAMS && !result; i++)
        result =
            programs->walkers[i] < 0 ? 0 : enter(programs->walkers[i], programs->fds[i], runtime, walkers[i]);
    return result;
}

static int load_for_kernel(struct bpf_object *object, const struct bpf_programs *programs,
                           const struct kernel_probe *probe, __u32 runtime)
{
    struct bpf_program *walker = bpf_programs_share(programs, object, &probe->settings, probe->walkers)
                                     ? NULL
                                     : kernel_probe_choose(probe, object, false);
    return !walker || bpf_object__load(object) ? -1 : enter(probe->walkers, probe->program, runtime, walker);
}

/* For a probe of the kernel's, or with NULL for the session's own programs. */
static bool load_copy(const struct bpf_programs *programs, const struct kernel_probe *probe, __u32 runtime)
{
    const struct registered_runtime *entry = &runtime_registry[runtime];
    LIBBPF_OPTS(bpf_object_open_opts, how, .object_name = "prof_walker");
    struct bpf_object *object =
        bpf_object__open_mem(entry->walker, (size_t)(entry->walker_end - entry->walker), &how);
    bool is_loaded = object && (probe ? load_for_kernel(object, programs, probe, runtime)
                                      : load(object, programs, runtime)) == 0;
    bpf_object__close(object);
    return is_loaded;
}

bool walkers_load(struct walkers *walkers, const struct bpf_programs *programs,
                  const struct kernel_probes *kernel_probes, size_t runtime)
{
    enum { MOST_FAILURES = 8 }; /* descriptors or memory may come back, but the verifier will not relent */
    if (walkers->loaded >> runtime & 1 || walkers->failures[runtime] == MOST_FAILURES)
        return walkers->loaded >> runtime & 1;
    libbpf_print_fn_t printer = bpf_hush();
    bool is_loaded = load_copy(programs, NULL, (__u32)runtime);
    for (size_t i = 0; is_loaded && i < kernel_probes->count; i++)
        is_loaded = load_copy(programs, &kernel_probes->items[i], (__u32)runtime);
    bpf_unhush(printer);
    walkers->loaded |= (unsigned)is_loaded << runtime;
    walkers->failures[runtime] += !is_loaded;
    return is_loaded;
}
