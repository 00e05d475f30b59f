#include "sampler/teacher.h"

#include <bpf/bpf.h>

static void forget(void *context, struct process *process)
{
    const struct teacher *teacher = context;
    bpf_map_delete_elem(teacher->programs->processes, &process->key);
}

static void describe(void *context, struct process *process)
{
    const struct teacher *teacher = context;
    struct process_info info = {process->space, runtime_info(process)};
    if (process->space)
        bpf_map_update_elem(teacher->programs->processes, &process->key, &info, BPF_ANY);
}

/* Puts a block's rows in the shared table, once for all the processes that map it. */
static void copy_rows(struct teacher *teacher, struct rule_block *block)
{
    struct shared *shared = teacher->programs->shared;
    const struct rulebook *book = &teacher->engine->walker.book;
    if (block->kernel_epoch == teacher->epoch)
        return;
    if (teacher->rows_used + block->count > MAX_ROWS) {
        /* Start over. A walk looks at this before and after it reads rows, so it notices. */
        __atomic_store_n(&shared->oldest_space, teacher->engine->processes.last_space + 1, __ATOMIC_SEQ_CST);
        teacher->epoch++;
        teacher->rows_used = 0;
    }
    for (; teacher->rules_copied < book->rules.count; teacher->rules_copied++)
        shared->rules[teacher->rules_copied] = book->rules.items[teacher->rules_copied];
    memcpy(&shared->rows[teacher->rows_used], block->rows, block->count * sizeof *block->rows);
    block->kernel_first = teacher->rows_used;
    block->kernel_epoch = teacher->epoch;
    teacher->rows_used += block->count;
}

static void teach(void *context, struct process *process, uint64_t address, struct rule_block *block,
                  bool missed)
{
    struct teacher *teacher = context;
    struct processes *processes = &teacher->engine->processes;
    const struct bpf_programs *programs = teacher->programs;
    const struct sample_record *record = teacher->record;
    copy_rows(teacher, block);
    if (process->space && (process->space < programs->shared->oldest_space ||
                           memcmp(&process->key, &record->process, sizeof process->key) != 0))
        process_end_space(processes, process);
    /* The kernel's tables drop what is least used, so what a sample missed is taught even if it was before.
     */
    if (!process->space || (missed && !record->space)) {
        process->space = process->space ? process->space : ++processes->last_space;
        process->key = record->process;
        describe(teacher, process);
    }
    if (table_get(&process->taught, address) && !(missed && record->space))
        return;
    struct block_key key = {address, process->space};
    struct block_rows rows = {block->kernel_first, block->count};
    bpf_map_update_elem(programs->blocks, &key, &rows, BPF_NOEXIST);
    table_put(&process->taught, address, 1);
}

void teacher_init(struct teacher *teacher, struct bpf_programs *programs, struct engine *engine)
{
    *teacher = (struct teacher){.programs = programs, .engine = engine, .epoch = 1};
    engine->walker.teach = teach;
    engine->forget = forget;
    engine->found_lua = describe;
    engine->walker.context = engine->context = teacher;
}
