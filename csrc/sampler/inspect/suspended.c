#include "sampler/inspect/suspended.h"

#include "process/task_files.h"
#include "runtime/sections.h"
#include "sampler/intake.h"

#define MAX_WORDS (1 << 26)

void suspended_add(void *context, struct vm_section section)
{
    struct suspended *suspended = context;
    size_t count = suspended->words.count, needed = count + HEADER_WORDS + section.count;
    suspended->count++;
    if (needed <= MAX_WORDS && vector_reserve(&suspended->words, needed))
        suspended->words.count += section_append(suspended->words.items + count, 0, suspended->vm, section);
    else
        suspended->lost++;
}

void suspended_empty(struct suspended *suspended)
{
    suspended->words.count = suspended->count = suspended->lost = 0;
}

void suspended_deliver(const struct suspended *suspended, struct drain *drain, struct process *process,
                       uint64_t time, uint64_t weight)
{
    struct task_files files = task_files_of(process->pid, process->pid);
    struct task_status status = {.uid = UINT32_MAX};
    struct task_stat stat = {0};
    struct section_header header;
    struct raw_sample sample = {0};
    if (suspended->words.count && task_read_stat(&files, &stat))
        task_read_status(&files, &status);
    for (size_t at = 0; at < suspended->words.count; at += HEADER_WORDS + header.word_count) {
        memcpy(&header, &suspended->words.items[at], sizeof header);
        sample.head = (struct sample_record){RECORD_SAMPLE,
                                             SOURCE_BLOCKED,
                                             STATUS_COMPLETE,
                                             .time = time,
                                             .weight = weight,
                                             .process.pid = (__u32)process->pid,
                                             .uid = status.uid,
                                             .task_state = STATE_SUSPENDED,
                                             .runtime_count = (__u16)(HEADER_WORDS + header.word_count)};
        memcpy(sample.head.comm, stat.comm, COMM_SIZE);
        sample.arguments = sample.kernel = sample.user = sample.runtime = &suspended->words.items[at];
        drain->counts.taken++;
        intake_sample(drain, process, &sample);
    }
    drain->counts.taken += suspended->lost;
    drain->counts.lost[LOSS_MEMORY] += suspended->lost;
}
