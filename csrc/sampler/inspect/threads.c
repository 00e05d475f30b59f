#include "sampler/inspect/threads.h"

#include <stdlib.h>

#include "base/clock.h"
#include "process/snapshot.h"
#include "sampler/intake.h"

#define UNWALKED_STACK (64 << 10) /* what is taken to lie beyond a walk that is cut */

static bool walk(struct thread_looks *looks, struct still_thread *thread)
{
    struct raw_sample *sample = &looks->capture.sample;
    struct process *process = looks->process;
    struct task_call call;
    __u64 regs[UW_REGISTERS], known = UW_ALL;
    if (thread->state == STOP_HELD)
        memcpy(regs, thread->stop.registers.all, sizeof regs);
    else if (task_read_call(&thread->files, &call))
        known = registers_of_sleeper(&call, regs);
    else
        return false;
    if (!process_mapping_at(process, regs[UW_PC]))
        process_snapshot(&looks->drain->processes, process);
    capture_registers(sample, regs, known);
    if (sample->head.status == STATUS_WALKING) {
        capture_lazily(&looks->capture, &process->reader, 0);
        intake_walk_still(looks->drain, process, sample);
        capture_end(&looks->capture);
    }
    uint64_t top = sample->state.regs[UW_SP] > regs[UW_SP] ? sample->state.regs[UW_SP] : regs[UW_SP];
    thread->stack = (struct address_range){
        regs[UW_SP], top + (sample->head.status == STATUS_COMPLETE ? 0 : UNWALKED_STACK)};
    return true;
}

static void keep(struct thread_looks *looks, struct still_thread *thread)
{
    const struct raw_sample *sample = &looks->capture.sample;
    struct sight sight = {sample->head, sample->walked, looks->words.count};
    struct sample_record *head = &sight.head;
    struct task_stat stat = {0};
    task_read_stat(&thread->files, &stat);
    head->source = SOURCE_BLOCKED;
    head->task_state = (__u8)thread->status.state;
    head->time = clock_ns(CLOCK_MONOTONIC);
    head->weight = 1;
    head->process.pid = (__u32)looks->process->pid;
    head->tid = (__u32)thread->files.tid;
    head->uid = thread->status.uid;
    memcpy(head->comm, stat.comm, COMM_SIZE);
    if (!vector_reserve(&looks->words, sight.first_word + head->user_count + head->runtime_count + 1) ||
        !vector_push(&looks->sights, sight)) {
        looks->is_out_of_memory = true;
        return;
    }
    __u64 *words = looks->words.items + sight.first_word;
    memcpy(words, sample->user, 8UL * head->user_count);
    memcpy(words + head->user_count, sample->runtime, 8UL * head->runtime_count);
    looks->words.count += head->user_count + head->runtime_count;
    thread->sight = looks->sights.count;
}

void threads_look_at_sleepers(struct thread_looks *looks)
{
    for (size_t i = 0; i < looks->still->threads.count; i++) {
        struct still_thread *thread = &looks->still->threads.items[i];
        if (thread->sight || thread->is_gone || thread->is_restless)
            continue;
        /* /proc has only two of a sleeper's registers. */
        if (!walk(looks, thread) || still_has_moved(thread) ||
            (looks->capture.sample.head.status != STATUS_COMPLETE && still_is_harmless(thread)))
            thread->is_restless = true;
        else
            keep(looks, thread);
    }
}

/* The interpreter and compiled code leave whatever takes several steps to the VM's other functions. */
static bool is_between_changes(const struct thread_looks *looks, const struct still_thread *thread)
{
    const struct raw_sample *sample = &looks->capture.sample;
    const struct process_vms *all = vms_of(looks->process);
    const struct mapping *leaf =
        sample->head.user_count ? process_mapping_at(looks->process, sample->user[0]) : NULL;
    if (!leaf || !leaf->image || thread->status.state == 'S')
        return true;
    for (size_t i = 0; i < sample->head.user_count; i++) {
        for (const struct vm *vm = all->vms; vm < all->vms + all->count; vm++) {
            if (sample->user[i] - vm->place.interpreter < vm->place.interpreter_size)
                return i == 0;
        }
    }
    return true;
}

bool threads_look_at_held(struct thread_looks *looks)
{
    bool are_between = true;
    for (size_t i = 0; i < looks->still->threads.count; i++) {
        struct still_thread *thread = &looks->still->threads.items[i];
        if (thread->state == STOP_HELD && walk(looks, thread)) {
            /* It may have woken since its state was read. */
            if (thread->status.state == 'S' &&
                !registers_at_call(thread->stop.registers.all, &looks->process->reader))
                thread->status.state = 'R';
            are_between &= is_between_changes(looks, thread);
            keep(looks, thread);
        }
    }
    return are_between;
}

bool threads_are_seen(const struct thread_looks *looks)
{
    for (size_t i = 0; i < looks->still->threads.count; i++) {
        if (!looks->still->threads.items[i].sight && !looks->still->threads.items[i].is_gone)
            return false;
    }
    return true;
}

void threads_finish(struct thread_looks *looks)
{
    for (size_t i = 0; i < looks->still->threads.count; i++) {
        struct still_thread *thread = &looks->still->threads.items[i];
        if (thread->sight || thread->is_gone || !task_read_status(&thread->files, &thread->status))
            continue;
        if (!walk(looks, thread) || still_has_moved(thread)) {
            capture_registers(&looks->capture.sample, (__u64[UW_REGISTERS]){0}, UW_ALL);
            looks->capture.sample.head.status = STATUS_UNREADABLE_MEMORY;
            looks->capture.sample.head.user_count = 0;
        }
        keep(looks, thread);
    }
}

void threads_deliver(struct thread_looks *looks)
{
    for (size_t i = 0; i < looks->still->threads.count; i++) {
        size_t number = looks->still->threads.items[i].sight;
        if (!number)
            continue;
        const struct sight *sight = &looks->sights.items[number - 1];
        const __u64 *words = looks->words.items + sight->first_word;
        struct raw_sample sample = {
            sight->head, words, words, words, words + sight->head.user_count, .walked = sight->walked};
        looks->drain->counts.taken++;
        intake_sample(looks->drain, looks->process, &sample);
    }
}

void threads_free(struct thread_looks *looks)
{
    free(looks->sights.items);
    free(looks->words.items);
}
