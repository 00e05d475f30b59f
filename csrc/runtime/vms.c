#include "runtime/vms.h"

#include <stdlib.h>

#include "runtime/registry.h"

struct process_vms *vms_of(const struct process *process)
{
    static const struct process_vms none;
    return process->vms ? process->vms : (struct process_vms *)&none;
}

bool vms_need_stop(const struct process *process)
{
    const struct process_vms *all = vms_of(process);
    for (size_t i = 0; i < all->count; i++) {
        if (!(all->vms[i].place.flags & VM_STEPS))
            return true;
    }
    return false;
}

/* False while the search goes on. */
static bool settle(struct vms *vms, struct findings *findings)
{
    if (!findings->is_known && findings->is_searched) {
        findings->is_known = true;
        vms->files_found += findings->has_vm;
    }
    return findings->is_known;
}

bool vms_know(struct vms *vms, struct image *image)
{
    if (!image || image->kind != IMAGE_ELF)
        return true;
    if (findings_of(image))
        return settle(vms, findings_of(image));
    if (findings_add(image))
        detector_add(&vms->detector, image);
    return false;
}

static void detach(struct vm *vm)
{
    vm->file->runtime->detach(vm);
    image_unref(vm->image);
}

static void release(void *list)
{
    struct process_vms *all = list;
    while (all->count)
        detach(&all->vms[--all->count]);
    free(all);
}

/* 0 if it is not among them. */
static uint32_t number_of(const struct process_vms *all, const struct vm_file *file, uint64_t bias)
{
    for (size_t i = 0; i < all->count; i++) {
        if (all->vms[i].file == file && all->vms[i].bias == bias)
            return all->vms[i].place.number;
    }
    return 0;
}

static bool is_mapped(const struct process *process, const struct image *image, uint64_t bias,
                      const struct vm_file *file)
{
    const struct mapping *mapping = process_mapping_at(process, file->interpreter.start + bias);
    return mapping && mapping->image == image && mapping->bias == bias;
}

static bool attach(struct vms *vms, struct process *process, const struct mapping *mapping, size_t runtime,
                   const struct process *parent)
{
    const struct vm_file *file = findings_of(mapping->image)->files[runtime];
    if (!file || file->problem || vms_of(process)->count == MAX_VMS ||
        number_of(vms_of(process), file, mapping->bias) ||
        !is_mapped(process, mapping->image, mapping->bias, file))
        return false;
    if (!vms->workspaces[runtime])
        vms->workspaces[runtime] = calloc(1, file->runtime->workspace_size);
    if (!process->vms && (process->vms = calloc(1, sizeof(struct process_vms))))
        process->release_vms = release;
    struct process_vms *all = process->vms;
    if (!all || !vms->workspaces[runtime])
        return false;
    struct vm *vm = &all->vms[all->count];
    uint32_t inherited = parent ? number_of(vms_of(parent), file, mapping->bias) : 0;
    *vm = (struct vm){file, process, mapping->image, mapping->bias,
                      .place = {file->interpreter.start + mapping->bias, (__u32)file->interpreter.size,
                                inherited ? inherited : ++vms->last_number, (__u16)runtime, 0, 0}};
    if (!file->runtime->attach(vm))
        return false;
    image_ref(vm->image);
    all->count++;
    return true;
}

static bool detach_unmapped(struct process *process)
{
    struct process_vms *all = vms_of(process);
    size_t before = all->count;
    for (size_t i = before; i-- > 0;) {
        struct vm *vm = &all->vms[i];
        if (!is_mapped(process, vm->image, vm->bias, vm->file)) {
            detach(vm);
            *vm = all->vms[--all->count];
        }
    }
    return all->count < before;
}

void vms_doubt(struct process *process)
{
    process->vm_files_seen = 0;
}

void vms_inherit(struct vms *vms, struct process *process, const struct process *parent)
{
    if (process->vm_files_seen == vms->files_found)
        return;
    process->vm_files_seen = vms->files_found;
    bool has_changed = detach_unmapped(process);
    for (size_t i = 0; i < process->mappings.count; i++) {
        const struct mapping *mapping = &process->mappings.items[i];
        const struct findings *findings = findings_of(mapping->image);
        for (size_t runtime = 0; findings && findings->is_known && runtime < runtime_count; runtime++)
            has_changed |= attach(vms, process, mapping, runtime, parent);
    }
    if (!has_changed)
        return;
    process->version = ++process->owner->last_version;
    if (vms->changed)
        vms->changed(vms->context, process);
}

void vms_update(struct vms *vms, struct process *process)
{
    vms_inherit(vms, process, NULL);
}

void vms_notice(struct vms *vms, struct process *process, const __u64 *frames, size_t count)
{
    const struct mapping *mapping = NULL;
    for (size_t i = 0; i < count; i++) {
        if ((!mapping || frames[i] < mapping->start || frames[i] >= mapping->end) &&
            (mapping = process_mapping_at(process, frames[i])))
            vms_know(vms, mapping->image);
    }
    vms_update(vms, process);
}

bool vms_catch_up(struct vms *vms, struct processes *processes)
{
    if (!atomic_exchange(&vms->detector.has_news, false))
        return false;
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&processes->images.by_identity, &cursor));) {
        struct findings *findings = findings_of(table_pointer(slot->value));
        if (findings)
            settle(vms, findings);
    }
    cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&processes->by_pid, &cursor));) {
        struct process *process = table_pointer(slot->value);
        for (size_t i = 0; i < process->mappings.count; i++) { /* an image may have left that table */
            struct findings *findings = findings_of(process->mappings.items[i].image);
            if (findings)
                settle(vms, findings);
        }
        vms_update(vms, process);
    }
    return true;
}

void vms_free(struct vms *vms)
{
    for (size_t i = 0; i < runtime_count; i++)
        free(vms->workspaces[i]);
}
