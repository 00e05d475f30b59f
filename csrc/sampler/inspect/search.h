/* Finds a process's heaps. No thread need be in a VM, so it goes through all that the process has written. */
#pragma once

#include "runtime/heap/heap.h"
#include "runtime/vms.h"

struct found_heap {
    struct heap_kind kind;
    uint32_t vm; /* its number */
    uint64_t address;
};

typedef VECTOR(struct found_heap) heap_list;

/* For whoever holds the session's lock: one with no address for each VM whose heaps can be read. */
size_t search_prepare(const struct process *process, struct found_heap wanted[MAX_VMS]);
/* For any thread. Replaces the list, and returns how many bytes it has gone through. */
uint64_t search_heaps(struct pages *pages, const struct found_heap *wanted, size_t count,
                      const atomic_bool *must_quit, heap_list *found);
/* With the lock again. NULL if the VM has gone, or if the heap turns out to be another's. */
struct vm *search_owner(const struct process *process, const struct found_heap *heap, uint32_t *instance);
