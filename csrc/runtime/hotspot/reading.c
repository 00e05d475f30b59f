#include "runtime/hotspot/reading.h"

#include <errno.h>

#include "base/clock.h"
#include "runtime/hotspot/chunks.h"

int hs_read(struct hs_walk *walk, void *into, size_t size, uint64_t address)
{
    struct hs_reader *reader = (struct hs_reader *)walk;
    ssize_t got = reader_read(reader->reader, address, into, size);
    if (got == (ssize_t)size)
        return 0;
    reader->error = got < 0 ? errno : EFAULT;
    memset(into, 0, size);
    return -1;
}

static int hs_read_stack(struct hs_walk *walk, __u64 *into, size_t size, uint64_t address)
{
    struct hs_reader *reader = (struct hs_reader *)walk;
    for (size_t i = 0; i < size / 8; i++) {
        if (stack_copy_read(reader->stack, address + 8 * i, &into[i])) {
            memset(into, 0, size);
            reader->lacks_stack |= address - walk->frame.sp < 1 << 20;
            return -1;
        }
    }
    return 0;
}

#define HS_FUNCTION static
#include "bpf/runtime/hotspot/walk.h"

uint64_t hs_read_number(struct hs_reader *reader, uint64_t address, size_t size)
{
    return hs_load(&reader->walk, address, (__u32)size);
}

void hs_turn_to(struct hs_reader *reader, struct vm *vm)
{
    reader->reader = &vm->process->reader;
    reader->error = 0;
    reader->walk.layout = ((const struct hs_vm *)vm->state)->details.layout;
    reader->walk.base = vm->place.interpreter;
    reader->walk.number = (uint64_t)vm->process->pid << 32 | vm->place.number;
}

static void adopt_layout(struct vm *vm)
{
    struct hs_vm *own = vm->state;
    own->state = HS_UNDERSTOOD;
    hs_find_chunk_variables(vm, &own->details);
    memcpy(&vm->settings, &own->details.layout, sizeof own->details.layout);
    hs_calm_since(&own->unloading, &own->details, vm);
}

void hs_prepare(struct vm *vm)
{
    struct hs_vm *own = vm->state;
    uint64_t stub = 0;
    if (hs_read_tables(vm, &own->details) == HS_UNDERSTOOD)
        reader_read(&vm->process->reader, vm->place.interpreter + (uint64_t)own->details.layout.call_return,
                    &stub, sizeof stub);
    if (stub)
        adopt_layout(vm);
}

/* What was first read well after the sample counts only if no class has been unloaded meanwhile. */
static void cast_doubt(struct vm *vm, struct hs_walk *walk, size_t first, const bool *is_late, uint64_t time)
{
    struct hs_vm *own = vm->state;
    if (!memchr(is_late + first, true, walk->count - first) ||
        hs_calm_since(&own->unloading, &own->details, vm) <= time)
        return;
    for (size_t i = first; i < walk->count; i++) {
        if (is_late[i])
            walk->entries[i].frame =
                (__u16)(HS_DOUBTFUL << HS_KIND_SHIFT | walk->entries[i].frame % (1 << HS_KIND_SHIFT));
    }
}

/* False while there is no layout to walk by. */
static bool learn_layout(struct vm *vm, struct stepping *stepping)
{
    struct hs_vm *own = vm->state;
    if (own->state == HS_UNREAD && (own->state = hs_read_tables(vm, &own->details)) == HS_UNDERSTOOD) {
        adopt_layout(vm);
        stepping->has_new_settings = true;
    }
    if (own->state == HS_NOT_UNDERSTOOD && !stepping->word_count) {
        struct hs_entry note = {.frame = (__u16)(HS_UNKNOWN_VM << HS_KIND_SHIFT | stepping->count)};
        memcpy(stepping->words, &note, sizeof note);
        stepping->word_count = HS_ENTRY_WORDS;
    }
    return own->state == HS_UNDERSTOOD;
}

bool hs_step_through(struct hs_reader *reader, struct vm *vm, struct stepping *stepping)
{
    struct hs_walk *walk = &reader->walk;
    if (!learn_layout(vm, stepping))
        return false;
    hs_turn_to(reader, vm);
    reader->stack = stepping->stack;
    walk->now = stepping->time;
    walk->is_still = stepping->is_still;
    walk->read_at = clock_ns(CLOCK_MONOTONIC);
    walk->depth = (__u32)stepping->count;
    walk->count = (__u32)(stepping->word_count / HS_ENTRY_WORDS);
    hs_begin(walk, stepping->state);
    if (!hs_is_generated(walk, walk->frame.pc))
        return false;
    size_t first = walk->count;
    int outcome = HS_SEEKING;
    bool is_late[HS_MAX_ENTRIES];
    for (int i = 0; i < HS_MAX_STEPS && (outcome == HS_SEEKING || outcome == HS_STEPPED); i++) {
        uint64_t sp = walk->frame.sp;
        reader->lacks_stack &= outcome == HS_SEEKING && i;
        outcome = stepping->count < stepping->depth ? hs_step(walk) : HS_FULL;
        if (outcome == HS_STEPPED || outcome == HS_LOST) {
            stepping->stack_pointers[stepping->count] = sp;
            stepping->frames[stepping->count++] = walk->address;
            is_late[walk->count - 1] =
                !stepping->is_still && walk->entry_since > stepping->time + HS_FRESH_NS;
        }
    }
    cast_doubt(vm, walk, first, is_late, stepping->time);
    memcpy(stepping->words + HS_ENTRY_WORDS * first, walk->entries + first,
           (walk->count - first) * sizeof *walk->entries);
    stepping->word_count = (size_t)HS_ENTRY_WORDS * walk->count;
    stepping->status = outcome == HS_LEFT    ? STATUS_WALKING
                       : outcome == HS_FULL  ? STATUS_TRUNCATED
                       : reader->lacks_stack ? STATUS_UNREADABLE_MEMORY
                                             : STATUS_JIT_CODE;
    stepping_return(stepping, walk->frame.pc, walk->frame.sp, walk->frame.fp);
    return true;
}

bool hs_read_method(struct hs_reader *reader, uint64_t method, struct hs_method_parts *parts)
{
    const struct hs_walk *walk = &reader->walk;
    if (!hs_describe_method(&reader->walk, method))
        return false;
    *parts =
        (struct hs_method_parts){walk->slots[0], walk->slots[1],      walk->slots[2],       walk->slots[3],
                                 walk->slots[4], walk->found.address, walk->found.identity, walk->found.size};
    return true;
}

int64_t hs_read_blob(struct hs_reader *reader, uint64_t blob)
{
    return hs_read_header(&reader->walk, blob) ? (int64_t)hs_compile_id(&reader->walk) : -1;
}

uint64_t hs_blob_field(const struct hs_reader *reader, uint16_t field)
{
    return hs_field(&reader->walk, field);
}

uint64_t hs_blob_code(const struct hs_reader *reader, uint64_t blob)
{
    return hs_part(&reader->walk, blob, reader->walk.layout.code);
}
