#include "runtime/registry.h"

#include "base/embed.h"

/* Each has a folder of its name in csrc/runtime, which defines NAME_runtime, and one in bpf/runtime. */
#define RUNTIMES(each) each(lua) each(luajit) each(python) each(hotspot) each(v8)

#define DECLARE(name)                                                                                        \
    extern const struct runtime name##_runtime;                                                              \
    EMBED(name##_walker, PROF_BPF_FOLDER "/runtime/" #name "/walker.bpf.o");
#define ENTRY(name) {&name##_runtime, name##_walker, name##_walker_end},

RUNTIMES(DECLARE)

const struct registered_runtime runtime_registry[] = {RUNTIMES(ENTRY)};
const size_t runtime_count = ARRAY_LENGTH(runtime_registry);

_Static_assert(ARRAY_LENGTH(runtime_registry) <= MAX_RUNTIMES, "the kernel's tables hold them all");
