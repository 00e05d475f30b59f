/* What a session knows of the Lua VMs in its targets. For the drain thread. */
#pragma once

#include "process/process.h"
#include "runtime/detect.h"
#include "runtime/modules.h"
#include "runtime/prototype.h"

enum lua_frames { FRAMES_NATIVE, FRAMES_MIXED, FRAMES_FULL, FRAMES_LUA_ONLY };

/* Zeroed, with a mode, it is ready. */
struct runtime {
    enum lua_frames mode;
    struct table functions; /* images of kind IMAGE_LUA, by their content */
    size_t sweep_at;
    struct vm_memory memory;
};

/* What hangs off a process that runs Lua. */
struct vm_process {
    struct image *image; /* that holds the VM */
    uint64_t bias;
    struct vm_info info;
    struct table prototypes; /* by address and shape */
    size_t prototype_bytes;
    struct table call_names;            /* by call site; they point into the prototypes */
    struct table c_functions;           /* their sizes, by address */
    VECTOR(struct modules *) instances; /* one for each global state */
};

/* Takes NULL too. */
void vm_process_free(void *state);

/* The VM that an image has been found to hold, or NULL. */
const struct vm_code *vm_code_of(const struct image *image);
/* Looks for a VM in the files that a stack passes through. True if the process has a new one. */
bool runtime_notice(struct process *process, const __u64 *frames, size_t count);
/* What the kernel is to know of a process. */
struct vm_info runtime_info(const struct process *process);

/* NULL if it cannot be read. `is_new` is set if it had to be. */
const struct prototype *runtime_prototype(struct runtime *runtime, struct vm_process *vm,
                                          const struct vm_entry *entry, bool *is_new);
struct code_range runtime_c_function(struct process *process, uint64_t address, bool *is_new);
/* Forgets prototypes and functions if there are too many. What was borrowed before is then gone. */
void runtime_trim(struct runtime *runtime, struct vm_process *vm);
/* The number of a global state in its process, from 1; 0 if there are too many. */
uint32_t runtime_instance(struct vm_process *vm, uint64_t global);
/* The image that stands for a function in a totals, borrowed. A note or a C function has no file. */
struct image *runtime_function(struct runtime *runtime, const char *name, const char *file);
void runtime_free(struct runtime *runtime);
