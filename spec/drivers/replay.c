/*
 * replay EVERY COMMAND...: single-steps a command, saves its registers and stack at every so many
 * instructions, and replays the unwinder on what it saved. The truth is a shadow stack of the calls that were
 * seen to happen. Needs no privileges. Prints the walks that were right, those that said they were not whole,
 * and the wrong ones.
 */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/snapshot.h"
#include "sampler/walk.h"

#define COPY_BLOCKS 8

static struct unwinder unwinder;
static struct raw_sample sample;
static uint8_t copy[COPY_BLOCKS * BLOCK_BYTES];
static struct {
    uint64_t pc, sp;
} shadow[MAX_USER_FRAMES]; /* where each call will return to */
static size_t depth;

static void ignore_end(void *context, struct process *process)
{
    (void)context, (void)process;
}

static void ignore_mapping(void *context, struct process *process, const struct mapped *mapped,
                           struct image *image)
{
    (void)context, (void)process, (void)mapped, (void)image;
}

static void save_stack(pid_t pid)
{
    uint64_t start = sample.state.regs[UW_SP] & ~(BLOCK_BYTES - 1);
    struct iovec into = {copy, sizeof copy}, from[COPY_BLOCKS];
    for (size_t i = 0; i < COPY_BLOCKS; i++)
        from[i] = (struct iovec){(void *)(start + i * BLOCK_BYTES), BLOCK_BYTES};
    ssize_t size = process_vm_readv(pid, &into, 1, from, COPY_BLOCKS, 0);
    sample.stack = (struct stack_copy){.parts = {{start, size > 0 ? (uint64_t)size : 0, copy}}, .count = 1};
}

static void follow_calls(pid_t pid, uint64_t last_pc, uint64_t last_sp)
{
    const __u64 *regs = sample.state.regs;
    uint64_t link = UW_CALL_PUSH ? 0 : regs[UW_AUX];
    if (UW_CALL_PUSH && regs[UW_SP] == last_sp - 8)
        link = (uint64_t)ptrace(PTRACE_PEEKDATA, pid, regs[UW_SP], NULL);
    /* Not every frame is left by a return: musl's loader drops its own, and jumps. */
    while (depth && regs[UW_SP] >= shadow[depth - 1].sp + !UW_CALL_PUSH)
        depth--;
    if (depth && !UW_CALL_PUSH && regs[UW_PC] == shadow[depth - 1].pc &&
        regs[UW_SP] == shadow[depth - 1].sp) {
        depth--;
    } else if (link - last_pc - 2 <= (UW_CALL_PUSH ? 6 : 2) && regs[UW_PC] != link &&
               depth < MAX_USER_FRAMES) {
        shadow[depth].pc = link;
        shadow[depth++].sp = last_sp;
    }
}

/* A walk that stops early must still be right as far as it goes. */
static bool agrees(void)
{
    size_t callers = sample.head.user_count - 1U;
    if (sample.head.status == STATUS_NO_MAPPING && callers)
        callers--; /* the address that was in no mapping is dropped later */
    if (callers > depth || (sample.head.status == STATUS_COMPLETE && callers != depth))
        return false;
    for (size_t i = 0; i < callers; i++) {
        if (sample.user[i + 1] + 1 != shadow[depth - 1 - i].pc)
            return false;
    }
    return true;
}

static void walk(struct process *process)
{
    struct unwind_state saved = sample.state;
    sample.head = (struct sample_record){.copy_is_whole = 1};
    sample.user = unwinder.frames + MAX_USER_FRAMES;
    unwinder_finish(&unwinder, process, &sample);
    sample.state = saved;
}

int main(int argc, char **argv)
{
    pid_t pid = argc > 2 ? fork() : -1;
    if (pid == 0 && ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
        execv(argv[2], argv + 2);
    if (pid <= 0)
        _exit(77);
    struct processes processes = {.observer = {NULL, ignore_end, ignore_mapping}};
    struct process *process = processes_add(&processes, pid);
    if (!process || !unwinder_init(&unwinder, MAX_USER_FRAMES, false))
        return 2;
    long every = strtol(argv[1], NULL, 10), right = 0, partial = 0, wrong = 0;
    int status = 0;
    for (long step = 0; waitpid(pid, &status, 0) == pid && WIFSTOPPED(status); step++) {
        uint64_t last_pc = sample.state.regs[UW_PC], last_sp = sample.state.regs[UW_SP];
        sample.state =
            (struct unwind_state){.known = UW_ALL, .address_mask = user_address_mask(), .interrupted = 1};
        ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS,
               &(struct iovec){sample.state.regs, sizeof sample.state.regs});
        follow_calls(pid, last_pc, last_sp);
        uint64_t pc = sample.state.regs[UW_PC];
        if (!process_mapping_at(process, pc))
            process_snapshot(&processes, process);
        if (step % every == 0) {
            save_stack(pid);
            walk(process);
            bool whole = sample.head.status == STATUS_COMPLETE, sound = agrees();
            *(!sound ? &wrong : whole ? &right : &partial) += 1;
            const struct mapping *mapping = process_mapping_at(process, pc);
            if (!(sound && whole) && mapping && mapping->image)
                fprintf(stderr, "%s at %s+%#lx: status %d, %d frames for %zu calls\n",
                        sound ? "partial" : "wrong", mapping->image->path, pc - mapping->bias,
                        sample.head.status, sample.head.user_count, depth);
        }
        ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL);
    }
    printf("%ld right, %ld partial, %ld wrong\n", right, partial, wrong);
    processes_free(&processes);
    unwinder_free(&unwinder);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 2;
}
