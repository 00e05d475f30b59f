#include "sampler/resolve.h"

#include <errno.h>

#include "object/elf/fde.h"
#include "object/unwind/roots.h"
#include "symbolize/jit.h"

#define ENTRY_BYTES 16

/* Whether it has a name may be known only later, so it keeps both its address and where its region starts. */
static struct store_frame generated_frame(struct image *image, const struct mapping *mapping,
                                          uint64_t address, uint64_t time)
{
    uint32_t version = jit_source_version(image->names, address, time);
    return (struct store_frame){image, address, jit_place(version, address, mapping->start)};
}

/* A fiber may begin on a zero. A wrong rule finds one too, but hardly under a function that never returns. */
static enum walk_status judge_zero_return(const struct native_stack *native)
{
    const struct store_frame *last = native->count ? &native->frames[native->count - 1] : NULL;
    struct image *image = last ? last->origin : NULL;
    /* So does a program on arm64, where the loader's entry has an ordinary rule. */
    bool is_root = image && image->kind == IMAGE_ELF &&
                   (last->address - image->rules.object->entry < ENTRY_BYTES ||
                    roots_never_returns(&image->rules, last->address));
    return is_root ? STATUS_COMPLETE : STATUS_BAD_FRAME;
}

/* Fills `frames`, leaf first, and returns how many of the user frames are true ones. */
static size_t locate(const struct drain *drain, struct process *process, const struct raw_sample *sample,
                     struct store_frame *frames, struct resolved *result)
{
    const struct sample_record *head = &sample->head;
    const struct mapping *mapping = NULL;
    for (size_t i = 0; i < head->user_count; i++) {
        uint64_t address = sample->user[i];
        bool from_generated = mapping && !mapping->image;
        if (!mapping || address < mapping->start || address >= mapping->end)
            mapping = process_mapping_at(process, address);
        if (!mapping) {
            result->status = from_generated ? STATUS_JIT_CODE : STATUS_NO_MAPPING;
            if (i)
                return i;
            frames[0] = (struct store_frame){NULL, 0, FRAME_UNMAPPED};
            return 1;
        }
        frames[i] = (struct store_frame){mapping->image, address - mapping->bias, 0};
        if (mapping->is_regex) {
            frames[i] = (struct store_frame){drain->regex, 0, 0};
        } else if (!mapping->image) {
            struct image *image = generated_image(process);
            frames[i] = image ? generated_frame(image, mapping, address, head->time)
                              : (struct store_frame){NULL, 0, FRAME_UNMAPPED};
            result->can_change = true;
        }
        /* The kernel stepped on from here by the rules of the code that used to be at this address. */
        if (head->space && i < sample->walked && head->space < mapping->since) {
            result->status = STATUS_STALE_MAPPING;
            return i + 1;
        }
    }
    return head->user_count;
}

/* Moves the leaf to a precise event's own instruction. If that is in another function, the callers are not
 * its. */
static void move_leaf(struct store_frame *leaf, uint64_t distance)
{
    const struct image *image = leaf->origin;
    struct fde fde;
    if (!image || image->kind != IMAGE_ELF || !fde_find(image->rules.object, leaf->address, &fde))
        return;
    if (leaf->address + distance - fde.start < fde.end - fde.start)
        leaf->address += distance;
    fde_free(&fde);
}

/* Marks the frames of files that may yet turn out to hold a VM. */
static void mark_unsearched(struct store_frame *frames, size_t count, struct resolved *result)
{
    for (size_t i = 0; i < count; i++) {
        const struct findings *findings = findings_of(frames[i].origin);
        if (findings && !findings->is_known) {
            frames[i].detail = FRAME_UNSEARCHED;
            result->can_change = result->is_early = true;
        }
    }
}

/* Returns whether a VM had frames. */
static bool push_woven(struct drain *drain, struct process *process, const struct raw_sample *sample,
                       struct native_stack native, struct resolved *result)
{
    struct store_frame frames[MAX_WOVEN_FRAMES];
    struct sections_seen sections = {sample->runtime, sample->head.runtime_count, sample->is_read_late};
    weave_begin(&drain->weaving, &drain->functions, native);
    struct woven woven = frames_weave(&drain->vms, process, sections, &drain->weaving,
                                      (enum runtime_mode)drain->options->runtime, frames);
    for (size_t i = 0; i < woven.count; i++)
        result->stack = totals_push(drain->totals, result->stack, frames[i]);
    result->runtime = (uint8_t)woven.runtime;
    result->instance = (uint16_t)woven.labels.instance;
    result->vm_state = (uint8_t)woven.labels.state;
    if (woven.labels.unit.origin)
        result->unit = totals_push(drain->totals, STORE_EMPTY_STACK, woven.labels.unit);
    result->can_change |= woven.can_change;
    result->is_early |= woven.is_early;
    return drain->weaving.has_frames;
}

uint32_t resolve_kernel_frames(struct totals *totals, uint32_t stack, const struct raw_sample *sample)
{
    /* All but the first are return addresses, which can lie past the end of their function. */
    for (size_t i = sample->head.kernel_count; i-- > 0;)
        stack =
            totals_push(totals, stack, (struct store_frame){NULL, sample->kernel[i] - (i > 0), FRAME_KERNEL});
    return stack;
}

struct resolved resolve_stack(struct drain *drain, struct process *process, const struct raw_sample *sample)
{
    struct resolved result = {.stack = STORE_EMPTY_STACK, .status = sample->head.status};
    struct totals *totals = drain->totals;
    struct store_frame frames[MAX_USER_FRAMES];
    struct native_stack native = {sample->user, frames, locate(drain, process, sample, frames, &result),
                                  .first_pointer = sample->walked};
    if (sample->precise && native.count)
        move_leaf(&frames[0], sample->precise - sample->user[0]);
    if (sample->user == drain->unwinder.frames)
        native.stack_pointers = drain->unwinder.stack_pointers;
    if (result.status == STATUS_ZERO_RETURN)
        result.status = judge_zero_return(&native);
    native.is_complete = result.status == STATUS_COMPLETE;
    mark_unsearched(frames, native.count, &result);
    if (!drain->vms.files_found) {
        for (size_t i = native.count; i-- > 0;)
            result.stack = totals_push(totals, result.stack, frames[i]);
    } else if (push_woven(drain, process, sample, native, &result) &&
               drain->options->runtime == RUNTIME_ONLY) {
        return result;
    }
    result.stack = resolve_kernel_frames(totals, result.stack, sample);
    if (sample->head.kernel_count == MAX_KERNEL_FRAMES && result.status == STATUS_COMPLETE)
        result.status = STATUS_TRUNCATED;
    return result;
}
