/* HotSpot, the JVM of OpenJDK. */
#include <stdlib.h>

#include "runtime/hotspot/blobs.h"
#include "runtime/hotspot/natives.h"

#define MAX_BYTES (64 << 20)

static void free_file(struct vm_file *file)
{
    free(((struct hs_build *)file)->collectors.items);
    free(file);
}

static bool attach(struct vm *vm)
{
    vm->place.flags = VM_WALKS_GENERATED_CODE | VM_STEPS;
    if ((vm->state = calloc(1, sizeof(struct hs_vm))))
        hs_prepare(vm);
    return vm->state;
}

static void forget(struct hs_vm *own)
{
    hs_blobs_clear(own);
    hs_methods_clear(own);
    own->bytes = 0;
}

static void detach(struct vm *vm)
{
    forget(vm->state);
    free(((struct hs_vm *)vm->state)->routines.items);
    free(vm->state);
}

static bool step(void *workspace, struct vm *vm, struct stepping *stepping)
{
    return hs_step_through(workspace, vm, stepping);
}

/* Fills `frames`, innermost first. */
static size_t list_frames(struct hs_reader *reader, struct vm *vm, const struct hs_entry *entry,
                          uint64_t address, struct weaving *weaving,
                          struct store_frame frames[HS_MAX_INLINED])
{
    struct hs_vm *own = vm->state;
    size_t count = 0;
    switch (entry->frame >> HS_KIND_SHIFT) {
    case HS_INTERPRETED: {
        const struct hs_method *method =
            hs_methods_get(own, reader, entry->address, entry->identity | 1, weaving);
        if (method)
            frames[count++] = hs_method_frame(method, entry->place);
        break;
    }
    case HS_COMPILED:
        count = hs_blobs_frames(own, reader, entry, address, weaving, frames);
        break;
    case HS_STUB:
        count = (frames[0] = hs_blobs_stub(vm, reader, entry, address, weaving)).origin != NULL;
        break;
    case HS_DOUBTFUL:
        frames[count++] = weave_note(weaving, "classes unloaded since the sample");
        break;
    case HS_FROZEN:
        frames[count++] = weave_note(weaving, "callers are in the heap");
        break;
    default:
        return 0;
    }
    if (!count)
        frames[count++] = weave_unread(weaving, reader->error);
    return count;
}

static void name(void *workspace, struct vm *vm, struct vm_section section, struct weaving *weaving)
{
    struct hs_reader *reader = workspace;
    struct hs_vm *own = vm->state;
    struct store_frame frames[HS_MAX_INLINED];
    enum vm_state state = STATE_NONE;
    size_t innermost = weaving->native.count;
    if (own->bytes > MAX_BYTES)
        forget(own);
    hs_turn_to(reader, vm);
    for (size_t i = section.count / HS_ENTRY_WORDS; i-- > 0;) {
        struct hs_entry entry;
        memcpy(&entry, section.words + HS_ENTRY_WORDS * i, sizeof entry);
        size_t at = entry.frame % (1 << HS_KIND_SHIFT), kind = entry.frame >> HS_KIND_SHIFT;
        if (at >= innermost)
            continue;
        if (own->state != HS_UNDERSTOOD) {
            weave_add(weaving, at + 1, weave_note(weaving, "unknown version of the JVM"));
            return;
        }
        weave_replace(weaving, innermost = at);
        for (size_t count = list_frames(reader, vm, &entry, weaving->native.addresses[at], weaving, frames);
             count;)
            weave_add(weaving, at, frames[--count]);
        state = kind == HS_INTERPRETED ? STATE_INTERPRETED : kind == HS_COMPILED ? STATE_COMPILED : state;
    }
    weaving->has_frames |= state != STATE_NONE;
    const struct image *leaf = weaving->native.count ? weaving->native.frames[0].origin : NULL;
    weaving->labels.state = !state                                  ? hs_mark_work(vm, weaving)
                            : leaf && leaf->kind == IMAGE_GENERATED ? state
                                                                    : STATE_C;
    weaving->labels.instance = weaving->labels.state != STATE_NONE;
}

const struct runtime hotspot_runtime = {
    .frame_kind = "java",
    .workspace_size = sizeof(struct hs_reader),
    .detect = hs_detect,
    .free_file = free_file,
    .attach = attach,
    .detach = detach,
    .step = step,
    .name = name,
};
