#include "sampler/bpf/upload.h"

#include <bpf/bpf.h>

static void forget(void *context, struct process *process)
{
    const struct uploader *uploader = context;
    bpf_map_delete_elem(uploader->programs->processes, &process->key);
}

/* The index of the settings in the shared table, which has each once; MAX_VM_SETTINGS if it is full. */
static uint32_t place_settings(struct uploader *uploader, const struct vm_settings *settings)
{
    struct vm_settings *table = uploader->programs->shared->vm_settings;
    uint32_t at = 0;
    while (at < uploader->settings_used && memcmp(&table[at], settings, sizeof *settings) != 0)
        at++;
    if (at == uploader->settings_used && at < MAX_VM_SETTINGS)
        table[uploader->settings_used++] = *settings;
    return at;
}

static void describe(void *context, struct process *process)
{
    struct uploader *uploader = context;
    const struct process_vms *all = vms_of(process);
    struct process_entry entry = {.info.space = process->space};
    struct process_info *info = &entry.info;
    for (size_t i = 0; i < 3 * all->count; i++) { /* some walkers find frames that others want */
        const struct vm *vm = &all->vms[i % all->count];
        struct vm_place place = vm->place;
        size_t round = place.flags & VM_STEPS ? 0 : place.flags & VM_ALWAYS_WALKED ? 2 : 1;
        if (round == i / all->count &&
            (place.settings = place_settings(uploader, &vm->settings)) < MAX_VM_SETTINGS) {
            info->vms[info->vm_count++] = place;
            info->vm_flags |= place.flags;
        }
    }
    for (size_t i = 0; i < process->file_mappings.count; i++)
        entry.mappings[i] = process->file_mappings.items[i];
    if (process->space)
        bpf_map_update_elem(uploader->programs->processes, &process->key, &entry, BPF_ANY);
    /* Only a sample tells the whole key. Until then VMs go by the pid, and their numbers show any mistake. */
    entry = (struct process_entry){.info = *info};
    info->space = 0;
    if (info->vm_count)
        bpf_map_update_elem(uploader->programs->processes, &(struct process_key){.pid = (__u32)process->pid},
                            &entry, BPF_ANY);
}

/* Puts a block's rows in the shared table, once for all the processes that map it. */
static void copy_rows(struct uploader *uploader, struct rule_block *block)
{
    struct shared *shared = uploader->programs->shared;
    const struct rulebook *book = &uploader->drain->unwinder.book;
    if (block->kernel_epoch == uploader->epoch)
        return;
    if (uploader->rows_used + block->count > MAX_ROWS) {
        /* Start over. A walk looks at this before and after it reads rows, so it notices. */
        __atomic_store_n(&shared->oldest_space, uploader->drain->processes.last_space + 1, __ATOMIC_SEQ_CST);
        uploader->epoch++;
        uploader->rows_used = 0;
    }
    for (; uploader->rules_copied < book->rules.count; uploader->rules_copied++)
        shared->rules[uploader->rules_copied] = book->rules.items[uploader->rules_copied];
    memcpy(&shared->rows[uploader->rows_used], block->rows, block->count * sizeof *block->rows);
    block->kernel_first = uploader->rows_used;
    block->kernel_epoch = uploader->epoch;
    block->is_listed = false;
    uploader->rows_used += block->count;
}

static const struct file_mapping *file_mapping_at(const struct process *process, uint64_t address)
{
    for (size_t i = 0; i < process->file_mappings.count; i++) {
        if (address - process->file_mappings.items[i].start < process->file_mappings.items[i].size)
            return &process->file_mappings.items[i];
    }
    return NULL;
}

/* False if its rules are not a file's, or there is no room. */
static bool add_file_mapping(struct uploader *uploader, struct process *process,
                             const struct mapping *mapping)
{
    if (!mapping || !mapping->image || mapping->image->kind != IMAGE_ELF ||
        uploader->drain->unwinder.frame_pointers || mapping->end - mapping->start > UINT32_MAX ||
        process->file_mappings.count == MAX_FILE_MAPPINGS)
        return false;
    struct rules *rules = &mapping->image->rules;
    if (rules->kernel_epoch != uploader->epoch)
        rules->kernel_number = ++uploader->last_file;
    rules->kernel_epoch = uploader->epoch;
    struct file_mapping added = {mapping->start, mapping->bias, (__u32)(mapping->end - mapping->start),
                                 rules->kernel_number};
    return vector_push(&process->file_mappings, added);
}

/* Other processes have run in these files, so this one is likely to. Some room is left for its own. */
static void add_known_files(struct uploader *uploader, struct process *process)
{
    for (size_t i = 0; i < process->mappings.count && process->file_mappings.count < MAX_FILE_MAPPINGS / 2;
         i++) {
        const struct mapping *mapping = &process->mappings.items[i];
        if (mapping->image && mapping->image->rules.kernel_epoch == uploader->epoch)
            add_file_mapping(uploader, process, mapping);
    }
}

static void upload(void *context, struct process *process, uint64_t address, struct rule_block *block,
                   bool missed)
{
    struct uploader *uploader = context;
    struct processes *processes = &uploader->drain->processes;
    const struct bpf_programs *programs = uploader->programs;
    const struct sample_record *record = uploader->record;
    copy_rows(uploader, block);
    if (process->space && (process->space < programs->shared->oldest_space ||
                           memcmp(&process->key, &record->process, sizeof process->key) != 0))
        process_end_space(processes, process);
    /* The kernel's tables drop what is least used, so what a sample missed is uploaded even if it was before.
     */
    bool is_news = !process->space || (missed && !record->space);
    if (!process->space) {
        process->space = ++processes->last_space;
        process->key = record->process;
        add_known_files(uploader, process);
    }
    if (!file_mapping_at(process, address))
        is_news |= add_file_mapping(uploader, process, process_mapping_at(process, address));
    if (is_news)
        describe(uploader, process);
    const struct file_mapping *mapping = file_mapping_at(process, address);
    if ((mapping ? block->is_listed : table_get(&process->uploaded, address)) && !(missed && record->space))
        return;
    struct block_key key = mapping ? (struct block_key){address - mapping->bias, .file = mapping->file}
                                   : (struct block_key){address, .space = process->space};
    bpf_map_update_elem(programs->blocks, &key, &(struct block_rows){block->kernel_first, block->count},
                        BPF_NOEXIST);
    if (mapping)
        block->is_listed = true;
    else
        table_put(&process->uploaded, address, 1);
}

void uploader_init(struct uploader *uploader, struct bpf_programs *programs, struct drain *drain)
{
    *uploader = (struct uploader){.programs = programs, .drain = drain, .epoch = 1};
    drain->unwinder.upload = upload;
    drain->forget = forget;
    drain->vms.changed = describe;
    drain->unwinder.context = drain->context = drain->vms.context = uploader;
}
