#include "process/process.h"

#include <stdlib.h>

#include "base/clock.h"
#include "process/copies.h"

#define MAX_MISMATCHES 4

struct process *processes_find(const struct processes *processes, pid_t pid)
{
    return table_pointer(table_get(&processes->by_pid, (uint64_t)pid));
}

void process_end_space(struct processes *processes, struct process *process)
{
    processes->observer.space_ends(processes->observer.context, process);
    process->space = 0;
    process->file_mappings.count = 0;
    table_clear(&process->uploaded);
    table_clear(&process->examined);
}

static void mapping_ref(const struct mapping *mapping)
{
    image_ref(mapping->image);
    image_ref(mapping->original.image);
}

static void mapping_unref(const struct mapping *mapping)
{
    image_unref(mapping->image);
    image_unref(mapping->original.image);
}

static void process_free(struct processes *processes, struct process *process)
{
    if (!process)
        return;
    process_end_space(processes, process);
    for (size_t i = 0; i < process->mappings.count; i++)
        mapping_unref(&process->mappings.items[i]);
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&process->threads, &cursor));)
        free(table_pointer(slot->value));
    table_clear(&process->threads);
    image_unref(process->generated);
    if (process->vms)
        process->release_vms(process->vms);
    regions_free(&process->regions);
    free(process->mappings.items);
    free(process->file_mappings.items);
    free(process);
}

struct process *processes_add(struct processes *processes, pid_t pid)
{
    struct process *process = calloc(1, sizeof *process), *earlier = processes_find(processes, pid);
    if (!process || !table_put(&processes->by_pid, (uint64_t)pid, (uintptr_t)process)) {
        free(process);
        return NULL;
    }
    process_free(processes, earlier);
    process->pid = process->reader.pid = pid;
    process->owner = processes;
    process->version = ++processes->last_version;
    return process;
}

void processes_remove(struct processes *processes, struct process *process)
{
    table_remove(&processes->by_pid, (uint64_t)process->pid);
    process_free(processes, process);
}

void process_inherit(struct process *process, const struct process *parent)
{
    if (!vector_reserve(&process->mappings, parent->mappings.count))
        return;
    process->parent = parent->pid;
    regions_copy(&process->regions, &parent->regions);
    process->has_loose_ends = parent->has_loose_ends;
    process->is_unread = parent->is_unread;
    for (size_t i = 0; i < parent->mappings.count; i++) {
        process->mappings.items[process->mappings.count++] = parent->mappings.items[i];
        mapping_ref(&parent->mappings.items[i]);
    }
}

struct thread *process_thread(struct process *process, pid_t tid)
{
    struct thread *thread = table_pointer(table_get(&process->threads, (uint64_t)tid));
    if (!thread && (thread = calloc(1, sizeof *thread)) &&
        !table_put(&process->threads, (uint64_t)tid, (uintptr_t)thread)) {
        free(thread);
        return NULL;
    }
    return thread;
}

size_t process_first_mapping_after(const struct process *process, uint64_t address)
{
    size_t low = 0, high = process->mappings.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (process->mappings.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct mapping *process_mapping_at(const struct process *process, uint64_t address)
{
    size_t at = process_first_mapping_after(process, address);
    bool inside = at < process->mappings.count && process->mappings.items[at].start <= address;
    return inside ? &process->mappings.items[at] : NULL;
}

/* Segments may share a page of the file; an executable mapping is of the executable one that it covers most.
 */
static uint64_t bias_of(const struct image *image, const struct mapped *mapped)
{
    const struct object *object = image ? image->rules.object : NULL;
    uint64_t bias = image ? mapped->start - mapped->offset : 0, best = 0;
    for (size_t i = 0; object && i < object->segments.count; i++) {
        const struct segment *segment = &object->segments.items[i];
        uint64_t from = segment->offset > mapped->offset ? segment->offset : mapped->offset;
        uint64_t to = mapped->offset + (mapped->end - mapped->start);
        to = to < segment->offset + segment->size ? to : segment->offset + segment->size;
        uint64_t score = from < to ? (to - from) | (uint64_t)segment->executable << 63 : 0;
        if (score > best) {
            best = score;
            bias = mapped->start - mapped->offset - (segment->address - segment->offset);
        }
    }
    return bias;
}

/* Anonymous memory that takes the place of a file's code may be filled with the same. */
static struct original original_of(const struct mapping *mapping)
{
    bool is_file = mapping->image && mapping->image->kind == IMAGE_ELF;
    const struct original *earlier = &mapping->original;
    return is_file ? (struct original){mapping->image, .bias = mapping->bias}
                   : (struct original){earlier->image, earlier->bias, earlier->mismatches, false};
}

/* Puts a mapping in, over whatever it overlaps. */
static void insert(struct processes *processes, struct process *process, struct mapping added)
{
    if (!vector_reserve(&process->mappings, process->mappings.count + 2))
        return;
    struct mapping *all = process->mappings.items, parts[3];
    size_t first = process_first_mapping_after(process, added.start), last = first, count = 0;
    bool replaces = false;
    for (; last < process->mappings.count && all[last].start < added.end; last++) {
        replaces |= all[last].image != added.image || all[last].bias != added.bias ||
                    all[last].has_own_rules || all[last].original.is_compared;
        if (!added.image && !added.original.image)
            added.original = original_of(&all[last]);
        added.since = all[last].since > added.since ? all[last].since : added.since;
    }
    if (!replaces && last == first + 1 && all[first].start <= added.start && added.end <= all[first].end)
        return;
    if (replaces) {
        process_end_space(processes, process);
        added.since = processes->last_space + 1;
    }
    if (first < last && all[first].start < added.start) {
        parts[count] = all[first];
        parts[count++].end = added.start;
    }
    parts[count++] = added;
    if (first < last && all[last - 1].end > added.end) {
        parts[count] = all[last - 1];
        parts[count++].start = added.end;
    }
    for (size_t i = 0; i < count; i++)
        mapping_ref(&parts[i]);
    for (size_t i = first; i < last; i++)
        mapping_unref(&all[i]);
    memmove(all + first + count, all + last, (process->mappings.count - last) * sizeof *all);
    memcpy(all + first, parts, count * sizeof *all);
    process->mappings.count += count - (last - first);
    process->version = ++processes->last_version;
}

static struct image *image_of(struct process *process, pid_t tid, const struct mapped *mapped)
{
    struct viewers viewers = {tid, {process->pid, process->parent}};
    for (size_t i = 2; i < MAX_VIEWERS; i++) {
        const struct process *viewer = processes_find(process->owner, viewers.line[i - 1]);
        viewers.line[i] = viewer ? viewer->parent : 0;
    }
    return images_get(&process->owner->images, mapped, &viewers, clock_ns(CLOCK_MONOTONIC));
}

void process_map_image(struct process *process, const struct mapped *mapped, struct image *image)
{
    if (mapped->start < mapped->end)
        insert(process->owner, process,
               (struct mapping){mapped->start, mapped->end, bias_of(image, mapped), .image = image});
}

void process_map(struct processes *processes, struct process *process, pid_t tid, const struct mapped *mapped)
{
    if (mapped->start >= mapped->end)
        return;
    struct image *image = image_of(process, tid, mapped);
    process->has_loose_ends |= image && image->lacked_descriptor;
    process_map_image(process, mapped, image);
    processes->observer.mapped(processes->observer.context, process, mapped, image);
}

static struct mapping *changeable_at(struct process *process, uint64_t address)
{
    return process_mapping_at(process, address)
               ? &process->mappings.items[process_first_mapping_after(process, address)]
               : NULL;
}

void process_note_rules(struct process *process, uint64_t address, bool is_regex)
{
    struct mapping *mapping = changeable_at(process, address);
    if (mapping) {
        mapping->has_own_rules = true;
        mapping->is_regex |= is_regex;
    }
}

void process_suspect_copy(struct process *process, pid_t tid, uint64_t address,
                          const struct mapped *neighbour)
{
    struct mapping *mapping = changeable_at(process, address);
    if (!mapping || mapping->image || mapping->original.image)
        return;
    struct image *image = image_of(process, tid, neighbour);
    uint64_t bias;
    if (image && image->kind == IMAGE_ELF &&
        copy_find_bias(image->rules.object, neighbour->start, neighbour->offset,
                       (struct address_range){mapping->start, mapping->end}, &bias))
        mapping->original = (struct original){image_ref(image), .bias = bias};
}

const struct mapping *process_code_at(struct process *process, uint64_t address)
{
    struct mapping *mapping = changeable_at(process, address);
    if (!mapping || !mapping->original.image || mapping->original.is_compared)
        return mapping;
    struct original original = mapping->original;
    const struct object *object = original.image->rules.object;
    struct address_range range =
        copy_overlap(object, original.bias, (struct address_range){mapping->start, mapping->end});
    if (address < range.start || address >= range.end)
        return mapping;
    bool matches = copy_matches(&process->reader, object, original.bias, range, address);
    if (!matches && ++mapping->original.mismatches < MAX_MISMATCHES) {
        mapping->original.is_compared = process->has_loose_ends = true;
        return mapping;
    }
    mapping->original = (struct original){0};
    /* Whole blocks, since each has one set of rules. */
    range = (struct address_range){range.start & ~(BLOCK_BYTES - 1),
                                   (range.end + BLOCK_BYTES - 1) & ~(BLOCK_BYTES - 1)};
    if (matches)
        insert(process->owner, process,
               (struct mapping){range.start, range.end, original.bias, .image = original.image});
    image_unref(original.image);
    return process_mapping_at(process, address);
}

void processes_free(struct processes *processes)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&processes->by_pid, &cursor));)
        process_free(processes, table_pointer(slot->value));
    table_clear(&processes->by_pid);
    images_free(&processes->images);
}
