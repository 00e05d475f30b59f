#include "runtime/frames.h"

#include "runtime/registry.h"
#include "runtime/sections.h"

#define TOO_EARLY "not yet attached"

static bool passes_through(const struct thread_view *thread, const struct vm_place *place)
{
    for (size_t i = 0; i < thread->count; i++) {
        if (thread->frames[i] - place->interpreter < place->interpreter_size)
            return true;
    }
    return place->flags & VM_ALWAYS_WALKED;
}

size_t frames_walk(struct vms *vms, struct process *process, const struct thread_view *thread,
                   __u64 words[MAX_RUNTIME_WORDS])
{
    struct process_vms *all = vms_of(process);
    size_t count = 0;
    for (struct vm *vm = all->vms; vm < all->vms + all->count; vm++) {
        struct thread_view view = *thread;
        view.count = passes_through(thread, &vm->place) ? view.count : 0;
        if (vm->file->runtime->walk && (view.count || view.is_cut))
            count = section_append(words, count, vm->place.number,
                                   vm->file->runtime->walk(vms->workspaces[vm->place.runtime], &vm->place,
                                                           &vm->settings, &view));
    }
    return count;
}

size_t frames_read_late(struct vms *vms, struct process *process, const struct thread_view *thread,
                        bool is_blocked, __u64 words[MAX_RUNTIME_WORDS])
{
    struct process_vms *all = vms_of(process);
    size_t count = 0;
    for (struct vm *vm = all->vms; vm < all->vms + all->count; vm++) {
        const struct runtime *runtime = vm->file->runtime;
        if (runtime->walk_late)
            count = section_append(
                words, count, vm->place.number,
                runtime->walk_late(vms->workspaces[vm->place.runtime], vm, thread, is_blocked));
    }
    return count;
}

bool frames_step(struct vms *vms, struct process *process, struct sections_seen sections,
                 struct stepping *stepping)
{
    struct process_vms *all = vms_of(process);
    struct vm *vm = all->vms;
    while (vm < all->vms + all->count && !(vm->place.flags & VM_STEPS))
        vm++;
    if (vm == all->vms + all->count)
        return false;
    if (!stepping->vm) {
        struct vm_section begun = section_find(sections.words, sections.count, vm->place.number);
        stepping->vm = vm->place.number;
        if ((stepping->word_count = begun.count))
            memcpy(stepping->words, begun.words, 8 * begun.count);
    }
    stepping->has_new_settings = false;
    bool has_stepped = vm->file->runtime->step(vms->workspaces[vm->place.runtime], vm, stepping);
    if (stepping->has_new_settings && vms->changed)
        vms->changed(vms->context, process);
    return has_stepped;
}

size_t frames_join_stepped(const struct stepping *stepping, struct sections_seen sections,
                           __u64 words[MAX_RUNTIME_WORDS])
{
    /* Of two sections of one VM, the first counts. */
    size_t count =
        section_append(words, 0, stepping->vm, (struct vm_section){stepping->words, stepping->word_count});
    size_t rest = sections.count < MAX_RUNTIME_WORDS - count ? sections.count : MAX_RUNTIME_WORDS - count;
    if (rest)
        memcpy(words + count, sections.words, 8 * rest);
    return count + rest;
}

bool frames_mend(const struct process *process, struct sections_seen sections,
                 const struct thread_view *thread, struct restart *restart)
{
    const struct process_vms *all = vms_of(process);
    for (const struct vm *vm = all->vms; vm < all->vms + all->count; vm++) {
        struct vm_section section = section_find(sections.words, sections.count, vm->place.number);
        if (section.count && vm->file->runtime->mend && vm->file->runtime->mend(vm, section, thread, restart))
            return true;
    }
    return false;
}

size_t frames_coroutines(const struct process *process, struct sections_seen sections, uint64_t *addresses,
                         size_t most)
{
    const struct process_vms *all = vms_of(process);
    size_t count = 0;
    for (const struct vm *vm = all->vms; vm < all->vms + all->count; vm++) {
        if (vm->file->runtime->list_coroutines)
            count += vm->file->runtime->list_coroutines(
                section_find(sections.words, sections.count, vm->place.number), addresses + count,
                most - count);
    }
    return count;
}

/* The index of a VM's innermost native frame, in its file or else only in its interpreter; or the count. */
static size_t find_frame(const struct weaving *weaving, const struct vm *vm, bool in_interpreter)
{
    size_t at = 0;
    while (at < weaving->native.count &&
           !(weave_is_in(weaving, at, vm) &&
             (!in_interpreter || range_has(vm->file->interpreter, weaving->native.frames[at].address))))
        at++;
    return at;
}

static bool is_attached_at(const struct weaving *weaving, const struct process_vms *all, size_t at,
                           const struct vm_file *file)
{
    for (size_t i = 0; i < all->count; i++) {
        /* One that generates its interpreter may map parts of its file again. */
        if (all->vms[i].file == file && (!file->interpreter.size || weave_is_in(weaving, at, &all->vms[i])))
            return true;
    }
    return false;
}

/* Says why there are no frames under a VM that is not attached. */
static void add_notes(struct weaving *weaving, const struct process_vms *all, size_t at)
{
    const struct store_frame *frame = &weaving->native.frames[at];
    const struct findings *findings = frame->detail == FRAME_UNSEARCHED ? NULL : findings_of(frame->origin);
    for (size_t i = 0; findings && findings->is_known && findings->has_vm && i < runtime_count; i++) {
        const struct vm_file *file = findings->files[i];
        if (!file || is_attached_at(weaving, all, at, file))
            continue;
        weaving->frame_kind = file->runtime->frame_kind;
        if (file->interpreter.size ? range_has(file->interpreter, frame->address)
                                   : !at || frame[-1].origin != frame->origin)
            weave_add(weaving, at, weave_note(weaving, file->problem ? file->problem : "too many VMs"));
    }
}

/* Without a section nothing leads on from a VM's compiled code, so no frame of its own follows. */
static void note_generated(struct weaving *weaving, const struct vm *vm, const char *reason)
{
    for (size_t at = 0; vm->place.flags & VM_WALKS_GENERATED_CODE && at < weaving->native.count; at++) {
        const struct image *image = weaving->native.frames[at].origin;
        if (image && image->kind == IMAGE_GENERATED) {
            weave_add(weaving, at, weave_note(weaving, reason));
            return;
        }
    }
}

static const char *why_no_section(const struct vms *vms, const struct vm *vm)
{
    if (!vms->detector.prepare)
        return "compiled code needs another back end";
    return vms->detector.unprepared >> vm->place.runtime & 1 ? "its walker could not be loaded" : TOO_EARLY;
}

struct woven frames_weave(struct vms *vms, struct process *process, struct sections_seen sections,
                          struct weaving *weaving, enum runtime_mode mode,
                          struct store_frame frames[MAX_WOVEN_FRAMES])
{
    struct process_vms *all = vms_of(process);
    struct woven result = {0};
    size_t innermost = SIZE_MAX, count = weaving->native.count;
    for (struct vm *vm = all->vms; vm < all->vms + all->count; vm++) {
        struct vm_section section = section_find(sections.words, sections.count, vm->place.number);
        weaving->frame_kind = vm->file->runtime->frame_kind;
        if (!section.count && find_frame(weaving, vm, true) == count && all->count == 1)
            note_generated(weaving, vm, why_no_section(vms, vm));
        if (!section.count && find_frame(weaving, vm, false) == count)
            continue;
        result.is_early |= !section.count && find_frame(weaving, vm, true) < count;
        weaving->absence = section.count ? NULL : vms->detector.prepare ? why_no_section(vms, vm) : TOO_EARLY;
        weaving->is_late = sections.is_late;
        weaving->labels = (struct vm_labels){0};
        weaving->innermost = count;
        vm->file->runtime->name(vms->workspaces[vm->place.runtime], vm, section, weaving);
        if (weaving->labels.instance && weaving->innermost < innermost) {
            innermost = weaving->innermost;
            result.runtime = vm->place.runtime;
            result.labels = weaving->labels;
        }
    }
    for (size_t at = count; vms->files_found && at-- > 0;)
        add_notes(weaving, all, at);
    result.count = weave_finish(weaving, mode, frames);
    result.can_change = weaving->can_change || result.is_early;
    return result;
}

const struct vm_file *frames_early_note(const struct store_frame *frame, const char **reason)
{
    const struct findings *findings = findings_search(frame->origin);
    for (size_t i = 0; i < runtime_count; i++) {
        const struct vm_file *file = findings->files[i];
        if (file && range_has(file->interpreter, frame->address)) {
            *reason = file->problem ? file->problem : TOO_EARLY;
            return file;
        }
    }
    return NULL;
}
