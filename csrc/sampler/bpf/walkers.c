#include "sampler/bpf/walkers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "runtime/registry.h"

/* A walker has the maps of the programs that it follows, and of its own only workspaces and constants. */
static int share_maps(struct bpf_object *object, const struct bpf_programs *programs)
{
    const struct bpf_map *scratch = bpf_object__find_map_by_name(programs->object, "scratch");
    int result = 0;
    for (struct bpf_map *map = NULL; !result && (map = bpf_object__next_map(object, map));) {
        const char *name = bpf_map__name(map);
        const struct bpf_map *first = bpf_object__find_map_by_name(programs->object, name);
        if (strcmp(name, SETTINGS_MAP) == 0)
            result = bpf_map__set_initial_value(map, &programs->settings, sizeof programs->settings);
        else if (strcmp(name, "workspaces") == 0)
            result = bpf_map__set_max_entries(map, bpf_map__max_entries(scratch));
        else if (first && !bpf_map__is_internal(map))
            result = bpf_map__autocreate(first) ? bpf_map__reuse_fd(map, bpf_map__fd(first))
                                                : bpf_map__set_autocreate(map, false);
    }
    return result;
}

static int load(struct bpf_object *object, const struct bpf_programs *programs, __u32 runtime)
{
    struct bpf_program *walkers[WALKING_PROGRAMS];
    for (int i = 0; i < WALKING_PROGRAMS; i++) {
        walkers[i] = bpf_object__find_program_by_name(object, bpf_program_names[i]);
        bpf_program__set_autoload(walkers[i], programs->walkers[i] >= 0);
    }
    int result = share_maps(object, programs);
    result = result ? result : bpf_object__load(object);
    for (int i = 0; i < WALKING_PROGRAMS && !result; i++) {
        if (programs->walkers[i] < 0)
            continue;
        result = bpf_map_update_elem(programs->walkers[i], &(__u32){WAY_BACK}, &programs->fds[i], 0);
        if (!result)
            result =
                bpf_map_update_elem(programs->walkers[i], &runtime, &(int){bpf_program__fd(walkers[i])}, 0);
    }
    return result;
}

bool walkers_load(struct walkers *walkers, const struct bpf_programs *programs, size_t runtime)
{
    enum { MOST_FAILURES = 8 }; /* descriptors or memory may come back, but the verifier will not relent */
    if (walkers->loaded >> runtime & 1 || walkers->failures[runtime] == MOST_FAILURES)
        return walkers->loaded >> runtime & 1;
    const struct registered_runtime *entry = &runtime_registry[runtime];
    LIBBPF_OPTS(bpf_object_open_opts, how, .object_name = "prof_walker");
    libbpf_print_fn_t printer = bpf_hush();
    struct bpf_object *object =
        bpf_object__open_mem(entry->walker, (size_t)(entry->walker_end - entry->walker), &how);
    bool is_loaded = object && load(object, programs, (__u32)runtime) == 0;
    bpf_object__close(object);
    bpf_unhush(printer);
    walkers->loaded |= (unsigned)is_loaded << runtime;
    walkers->failures[runtime] += !is_loaded;
    return is_loaded;
}
