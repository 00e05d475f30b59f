#include "sampler/inspect/search.h"

#include <stdlib.h>

#include "sampler/inspect/resident.h"

#define MAX_HEAPS 4096

size_t search_prepare(const struct process *process, struct found_heap wanted[MAX_VMS])
{
    const struct process_vms *all = vms_of(process);
    size_t count = 0;
    for (const struct vm *vm = all->vms; vm < all->vms + all->count; vm++) {
        if (vm->file->runtime->heaps)
            wanted[count++] =
                (struct found_heap){{vm->file->runtime->heaps, vm->settings}, vm->place.number, 0};
    }
    return count;
}

struct search {
    struct pages *pages;
    const struct found_heap *wanted;
    size_t count;
    const atomic_bool *must_quit;
    heap_list *found;
    address_list addresses;
};

static bool search_piece(void *context, uint64_t address, const uint64_t *words, size_t size)
{
    struct search *search = context;
    pages_forget(search->pages);
    for (const struct found_heap *each = search->wanted; each < search->wanted + search->count; each++) {
        search->addresses.count = 0;
        each->kind.reading->find(&each->kind, search->pages, address, words, size / 8, &search->addresses);
        for (size_t i = 0; i < search->addresses.count && search->found->count < MAX_HEAPS; i++)
            (void)vector_push(search->found,
                              (struct found_heap){each->kind, each->vm, search->addresses.items[i]});
    }
    return !(search->must_quit && *search->must_quit);
}

uint64_t search_heaps(struct pages *pages, const struct found_heap *wanted, size_t count,
                      const atomic_bool *must_quit, heap_list *found)
{
    struct search search = {pages, wanted, count, must_quit, found, {0}};
    address_ranges ranges = {0};
    uint64_t bytes = count ? resident_list(pages->source->pid, &ranges) : 0;
    found->count = 0;
    resident_read(pages->source, &ranges, search_piece, &search);
    free(search.addresses.items);
    free(ranges.items);
    return bytes;
}

struct vm *search_owner(const struct process *process, const struct found_heap *heap, uint32_t *instance)
{
    struct process_vms *all = vms_of(process);
    for (struct vm *vm = all->vms; vm < all->vms + all->count; vm++) {
        if (vm->place.number == heap->vm)
            return (*instance = heap->kind.reading->instance(vm, heap->address)) ? vm : NULL;
    }
    return NULL;
}
