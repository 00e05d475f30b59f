/*
 * vm_replay IMAGES [BYTE BITS]: takes each image of spec/fixtures/replay/images.h through all that a sample
 * goes through, for whichever runtimes are in it. It prints the notes, and for each image two stacks: `led`,
 * where the walkers were given the native frames, and `blind`, where they had only the registers, as in a
 * signal handler. BYTE and BITS damage each VM's settings, to show that this is noticed.
 *
 * A stack is the word, the native walk's status, where it was stopped, and the mixed frames, root first,
 * between tabs. A native frame is `native|SYMBOL|FILE`, and any other `KIND|NAME|FILE|START_LINE|LINE`.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "process/snapshot.h"
#include "runtime/frames.h"
#include "runtime/sections.h"
#include "sampler/walk.h"
#include "spec/fixtures/replay/images.h"
#include "symbolize/symbolizer.h"

#define MAX_PARTS 1024

typedef struct {
    struct saved_part items[MAX_PARTS];
    size_t count;
} part_list;

static struct processes processes;
static struct process *process;
static part_list parts;
static struct vms vms;
static struct unwinder unwinder;
static struct raw_sample sample;
static struct weaving weaving;
static struct functions functions;
static struct symbolizer *symbolizer;
static size_t damaged_byte, damaged_bits;

static void *need(void *pointer)
{
    if (!pointer)
        abort();
    return pointer;
}

static void ignore_end(void *context, struct process *ended)
{
    (void)context, (void)ended;
}

static void search_file(void *context, struct process *mapper, const struct mapped *mapped,
                        struct image *image)
{
    (void)context, (void)mapper, (void)mapped;
    if (image && image->kind == IMAGE_ELF && !findings_of(image)) {
        need(findings_add(image));
        findings_search(image);
        vms_know(&vms, image);
    }
}

static void free_parts(part_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free((void *)list->items[i].bytes);
}

/* Copies as much of it as the parts have room for. */
static void write_memory(struct saved_part from)
{
    for (const struct saved_part *part = parts.items; part < parts.items + parts.count; part++) {
        uint64_t start = from.address > part->address ? from.address : part->address;
        uint64_t end = from.address + from.size, limit = part->address + part->size;
        end = end < limit ? end : limit;
        if (start < end)
            memcpy((uint8_t *)part->bytes + (start - part->address), from.bytes + (start - from.address),
                   end - start);
    }
}

/* The files are still where the saved process had them, so ours stands in for it. */
static void apply_maps(char *text)
{
    part_list earlier = parts;
    parts.count = 0;
    process = need(processes_add(&processes, getpid()));
    for (char *line; (line = strsep(&text, "\n")) && *line;) {
        struct mapped mapped;
        if (maps_parse_line(line, &mapped))
            process_map(&processes, process, getpid(), &mapped);
        uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
        struct saved_part *last = parts.count ? &parts.items[parts.count - 1] : NULL;
        if (!images_hold(line + 1, line + strcspn(line, "/[")))
            continue;
        if (last && last->address + last->size == start)
            last->size += end - start;
        else if (parts.count < MAX_PARTS)
            parts.items[parts.count++] = (struct saved_part){start, end - start, NULL};
        else
            abort();
    }
    for (size_t i = 0; i < parts.count; i++)
        parts.items[i].bytes = need(calloc(1, parts.items[i].size));
    for (size_t i = 0; i < earlier.count; i++)
        write_memory(earlier.items[i]);
    free_parts(&earlier);
    process->reader = (struct reader){.parts = parts.items, .part_count = parts.count};
}

/* What a runtime keeps may depend on the clock, so each image starts afresh. */
static void attach(void)
{
    if (process->vms)
        process->release_vms(process->vms);
    process->vms = NULL;
    vms_doubt(process);
    vms_update(&vms, process);
    struct process_vms *all = vms_of(process);
    for (struct vm *vm = all->vms; vm < all->vms + all->count; vm++)
        ((uint8_t *)&vm->settings)[damaged_byte % sizeof vm->settings] ^= damaged_bits;
}

static void walk_natively(const __u64 *regs)
{
    sample = (struct raw_sample){
        .head.copy_is_whole = 1,
        .user = unwinder.frames,
        .state = {.known = UW_ALL, .address_mask = user_address_mask(), .interrupted = 1}};
    memcpy(sample.state.regs, regs, sizeof sample.state.regs);
    for (const struct saved_part *part = parts.items; part < parts.items + parts.count; part++) {
        if (regs[UW_SP] - part->address < part->size)
            sample.stack =
                (struct stack_copy){.parts = {{part->address, part->size, part->bytes}}, .count = 1};
    }
    unwinder_finish(&unwinder, process, &sample);
}

static size_t walk_vms(const struct thread_view *thread, __u64 *words)
{
    const struct process_vms *all = vms_of(process);
    size_t count = 0;
    for (const struct vm *vm = all->vms; vm < all->vms + all->count; vm++) {
        void *workspace = vms.workspaces[vm->place.runtime];
        count = section_append(words, count, vm->place.number,
                               vm->file->runtime->walk(workspace, &vm->place, &vm->settings, thread));
    }
    return count;
}

static struct store_frame locate(uint64_t address)
{
    static struct image generated = {.kind = IMAGE_GENERATED, .path = "generated"};
    const struct mapping *mapping = process_mapping_at(process, address);
    if (!mapping)
        return (struct store_frame){0};
    return (struct store_frame){mapping->image ? mapping->image : &generated, address - mapping->bias, 0};
}

static void print_frame(struct store_frame frame)
{
    const struct image *image = frame.origin;
    struct answer answer;
    if (image && image->kind == IMAGE_FUNCTION) {
        printf("\t%s|%s|%s|%u|%lu", image->frame_kind, (char *)image->names, image->path,
               function_detail_of(frame).start_line, frame.address);
        return;
    }
    answer_reset(&answer, NULL, 0, NULL);
    if (image && image->kind == IMAGE_ELF)
        symbolizer_name_native(symbolizer, image->rules.object, frame.address, &answer);
    const char *name = answer.frames.items[0].name;
    printf("\tnative|%s|%s", name ? name : "", image ? basename(image->path) : "");
}

static void replay(const __u64 *regs, bool is_led)
{
    static __u64 words[MAX_RUNTIME_WORDS];
    static struct store_frame native[MAX_USER_FRAMES], woven[MAX_WOVEN_FRAMES];
    walk_natively(regs);
    struct thread_view thread = {&process->reader,
                                 regs,
                                 &sample.stack,
                                 sample.user,
                                 unwinder.stack_pointers,
                                 sample.head.user_count,
                                 sample.head.status != STATUS_COMPLETE};
    struct thread_view bare = {.reader = &process->reader, .regs = regs};
    struct sections_seen sections = {words, walk_vms(is_led ? &thread : &bare, words), false};
    struct restart restart = {.state = &sample.state};
    for (int i = 0; i < MAX_MENDS && frames_mend(process, sections, &thread, &restart); i++) {
        sample.head.user_count = (__u16)restart.kept;
        unwinder_finish(&unwinder, process, &sample);
        thread.count = sample.head.user_count;
    }
    for (size_t i = 0; i < sample.head.user_count; i++)
        native[i] = locate(sample.user[i]);
    weave_begin(&weaving, &functions,
                (struct native_stack){sample.user, native, sample.head.user_count,
                                      .is_complete = sample.head.status == STATUS_COMPLETE});
    size_t count = frames_weave(&vms, process, sections, &weaving, RUNTIME_MIXED, woven).count;
    const struct image *image = locate(regs[UW_PC]).origin;
    printf("%s\t%s\t%s+%#lx", is_led ? "led" : "blind",
           sample.head.status == STATUS_COMPLETE ? "complete" : "cut", image ? basename(image->path) : "",
           locate(regs[UW_PC]).address);
    for (size_t i = 0; i < count; i++)
        print_frame(woven[i]);
    putchar('\n');
}

static void apply(struct image_record record, void *bytes)
{
    if (record.kind == IMAGE_MAPS) {
        apply_maps(bytes);
    } else if (record.kind == IMAGE_BYTES) {
        write_memory((struct saved_part){record.address, record.size, bytes});
    } else if (record.kind == IMAGE_NOTE) {
        puts(bytes);
    } else {
        attach();
        replay(bytes, true);
        replay(bytes, false);
    }
}

int main(int argc, char **argv)
{
    static __u64 bytes[1 << 15];
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    damaged_byte = argc > 3 ? strtoul(argv[2], NULL, 0) : 0;
    damaged_bits = argc > 3 ? strtoul(argv[3], NULL, 0) : 0;
    processes.observer = (struct process_observer){NULL, ignore_end, search_file};
    if (!file)
        return 2;
    symbolizer = need(symbolizer_new(DETAIL_FUNCTIONS));
    if (!unwinder_init(&unwinder, MAX_USER_FRAMES, false))
        abort();
    for (struct image_record record; fread(&record, sizeof record, 1, file) == 1;) {
        if (record.size > sizeof bytes || fread(bytes, record.size, 1, file) != 1)
            abort();
        apply(record, bytes);
    }
    symbolizer_free(symbolizer);
    processes_free(&processes);
    functions_free(&functions);
    vms_free(&vms);
    unwinder_free(&unwinder);
    free_parts(&parts);
    return fclose(file) != 0;
}
