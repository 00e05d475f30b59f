#include "sampler/allocations/lessons.h"

#include <stdlib.h>

#include "runtime/vms.h"

static void begin_change(struct lessons *lessons, struct channel *channel)
{
    channel->epoch = ++lessons->epoch;
    atomic_thread_fence(memory_order_release);
}

static void forget_files(struct lessons *lessons)
{
    while (lessons->files.count)
        image_unref(lessons->files.items[--lessons->files.count].image);
}

static void drop_rules(struct lessons *lessons, struct channel *channel)
{
    begin_change(lessons, channel);
    for (size_t i = 0; i < CHANNEL_BLOCKS; i++)
        atomic_store_explicit(&channel->blocks[i].key, 0, memory_order_relaxed);
    lessons->block_count = lessons->row_count = 0;
    forget_files(lessons);
    channel->epoch = ++lessons->epoch;
}

static bool note_file(struct lessons *lessons, const struct mapping *mapping)
{
    for (size_t i = lessons->files.count; i-- > 0;) {
        if (lessons->files.items[i].image == mapping->image &&
            lessons->files.items[i].start == mapping->start)
            return true;
    }
    if (!vector_push(&lessons->files,
                     (struct taught_file){mapping->start, mapping->end, mapping->bias, mapping->image}))
        return false;
    image_ref(mapping->image);
    return true;
}

void lessons_teach(struct lessons *lessons, struct channel *channel, struct unwinder *unwinder,
                   struct process *process, uint64_t address)
{
    if (lessons->block_count >= CHANNEL_BLOCKS / 2 || lessons->row_count + BLOCK_BYTES > CHANNEL_ROWS)
        drop_rules(lessons, channel);
    struct channel_block *place = channel_block_of(channel, address);
    if (!place || place->key)
        return;
    const struct mapping *mapping = process_code_at(process, address);
    const struct rule_block *block =
        mapping && note_file(lessons, mapping) ? unwinder_block(unwinder, process, mapping, address) : NULL;
    if (block && !mapping->image && block != unwinder->generated.common) /* made from code that may change */
        block = NULL;
    for (; lessons->rule_count < unwinder->book.rules.count; lessons->rule_count++)
        channel->rules[lessons->rule_count] = unwinder->book.rules.items[lessons->rule_count];
    uint32_t count = block ? block->count : 0;
    if (block)
        memcpy(&channel->rows[lessons->row_count], block->rows, count * sizeof *block->rows);
    place->first = lessons->row_count;
    place->count = count;
    place->key = address | (BLOCK_BYTES - 1);
    lessons->row_count += count;
    lessons->block_count++;
}

static bool is_code_replaced(const struct lessons *lessons, const struct process *process)
{
    for (size_t at = 0; at < lessons->files.count; at++) {
        const struct taught_file *file = &lessons->files.items[at];
        for (size_t i = process_first_mapping_after(process, file->start);
             i < process->mappings.count && process->mappings.items[i].start < file->end; i++) {
            const struct mapping *mapping = &process->mappings.items[i];
            if (mapping->image != file->image || (file->image && mapping->bias != file->bias))
                return true;
        }
    }
    return false;
}

void lessons_update(struct lessons *lessons, struct channel *channel, const struct process *process)
{
    if (lessons->epoch && lessons->version == process->version)
        return;
    lessons->version = process->version;
    if (is_code_replaced(lessons, process))
        drop_rules(lessons, channel);
    const struct process_vms *all = vms_of(process);
    uint32_t numbers[MAX_VMS] = {0};
    for (size_t i = 0; i < all->count; i++)
        numbers[i] = all->vms[i].place.number;
    if (lessons->epoch && memcmp(numbers, lessons->vms, sizeof numbers) == 0)
        return;
    memcpy(lessons->vms, numbers, sizeof numbers);
    begin_change(lessons, channel);
    channel->vm_count = (uint32_t)all->count;
    for (size_t i = 0; i < all->count; i++) {
        const struct vm *vm = &all->vms[i];
        channel->vms[i] = (struct channel_vm){.place = vm->place, .settings = vm->settings};
        if (vm->file->runtime->introduce)
            vm->file->runtime->introduce(vm, &channel->vms[i]);
    }
    channel->epoch = ++lessons->epoch;
}

void lessons_free(struct lessons *lessons)
{
    forget_files(lessons);
    free(lessons->files.items);
}
