#include "runtime/weave.h"

#include <errno.h>
#include <stdio.h>

enum fate { SHOWN, HIDDEN, REPLACED };

void weave_begin(struct weaving *weaving, struct functions *functions, struct native_stack native)
{
    functions_sweep(functions);
    weaving->functions = functions;
    weaving->native = native;
    weaving->has_frames = weaving->can_change = false;
    weaving->count = 0;
    memset(weaving->fates, SHOWN, native.count);
}

struct store_frame weave_nameless(struct weaving *weaving, const char *name, const char *file, uint32_t line,
                                  struct function_detail detail)
{
    struct store_frame frame = {functions_get(weaving->functions, weaving->frame_kind, name, file), line, 0};
    memcpy(&frame.detail, &detail, sizeof detail);
    return frame;
}

struct store_frame weave_function(struct weaving *weaving, const char *name, const char *file, uint32_t line,
                                  uint32_t start_line)
{
    return weave_nameless(weaving, name, file, line, (struct function_detail){.start_line = start_line});
}

struct store_frame weave_note(struct weaving *weaving, const char *reason)
{
    char name[96];
    snprintf(name, sizeof name, "[%s: %s]", weaving->frame_kind, reason);
    return weave_function(weaving, name, "", 0, 0);
}

struct store_frame weave_unread(struct weaving *weaving, int error)
{
    return weave_note(weaving, error == EPERM   ? "no permission to read names"
                               : error == ESRCH ? "process ended before its names were read"
                                                : "function collected before it was read");
}

void weave_add(struct weaving *weaving, size_t under, struct store_frame frame)
{
    if (!frame.origin || weaving->count == MAX_VM_FRAMES)
        return;
    size_t at = weaving->count++;
    weaving->innermost = under < weaving->innermost ? under : weaving->innermost;
    for (; at && weaving->frames[at - 1].under < under; at--) /* past those of an earlier VM */
        weaving->frames[at] = weaving->frames[at - 1];
    weaving->frames[at] = (struct placed_frame){frame, under};
}

void weave_hide(struct weaving *weaving, size_t index)
{
    if (weaving->fates[index] == SHOWN)
        weaving->fates[index] = HIDDEN;
}

void weave_replace(struct weaving *weaving, size_t index)
{
    weaving->fates[index] = REPLACED;
}

bool weave_is_in(const struct weaving *weaving, size_t index, const struct vm *vm)
{
    const struct store_frame *frame = &weaving->native.frames[index];
    return frame->origin == vm->image && weaving->native.addresses[index] - frame->address == vm->bias;
}

static struct store_frame mark_vm_work(const struct weaving *weaving, size_t at)
{
    struct store_frame frame = weaving->native.frames[at];
    const struct image *image = frame.origin;
    if (weaving->fates[at] == HIDDEN && image && image->kind == IMAGE_ELF)
        frame.detail = FRAME_VM_WORK;
    return frame;
}

size_t weave_finish(const struct weaving *weaving, enum runtime_mode mode,
                    struct store_frame woven[MAX_WOVEN_FRAMES])
{
    bool keeps_all = mode == RUNTIME_FULL || !weaving->has_frames;
    size_t count = 0, next = 0;
    for (size_t at = weaving->native.count + 1; at-- > 0;) {
        enum fate fate = at < weaving->native.count ? weaving->fates[at] : REPLACED;
        if (fate != REPLACED && (keeps_all || (mode == RUNTIME_MIXED && fate == SHOWN)))
            woven[count++] = mark_vm_work(weaving, at);
        while (next < weaving->count && weaving->frames[next].under >= at)
            woven[count++] = weaving->frames[next++].frame;
    }
    return count;
}
