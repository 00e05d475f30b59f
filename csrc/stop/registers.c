#include "stop/registers.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/table.h"

static const int argument_registers[] = {UW_CALL_PUSH ? 14 : 0, UW_CALL_PUSH ? 13 : 1, UW_CALL_PUSH ? 12 : 2,
                                         UW_CALL_PUSH ? 7 : 3,  UW_CALL_PUSH ? 9 : 4,  UW_CALL_PUSH ? 8 : 5};

#if defined(__x86_64__)

#define ERESTARTNOHAND 514
#define CLOSE_OF_32_BIT 6
#define NUMBER_TO_CALL UW_RESULT
#define RETURN_ADDRESS 11 /* rcx, as the instruction leaves it */

static const uint8_t call_instruction[] = {0x0f, 0x05};

bool registers_read(pid_t tid, struct registers *registers)
{
    return ptrace(PTRACE_GETREGS, tid, NULL, &registers->user) == 0;
}

static bool registers_write(pid_t tid, struct registers *registers)
{
    return ptrace(PTRACE_SETREGS, tid, NULL, &registers->user) == 0;
}

bool registers_at_call(const __u64 *regs, struct reader *reader)
{
    (void)reader;
    return regs[RETURN_ADDRESS] == regs[UW_PC];
}

bool registers_are_new(const struct registers *registers)
{
    return registers->user.orig_rax == SYS_execve && !registers->user.rax;
}

static long leaving_call(const struct registers *registers, struct reader *reader)
{
    (void)reader;
    long number = (long)registers->user.orig_rax;
    return !UW_IS_32_BIT(registers->all) || number < 0 ? number
           : number == CLOSE_OF_32_BIT                 ? SYS_close
                                                       : INT32_MAX;
}

bool call_read_first_argument(pid_t tid, struct system_call *call)
{
    (void)tid, (void)call;
    return true;
}

void call_restart(pid_t tid, const struct registers *registers, struct reader *reader, int signal)
{
    (void)reader, (void)signal;
    call_set_result(tid, registers, -ERESTARTNOHAND);
}

#else

#define NUMBER_TO_CALL 8
#define SIGNAL_FRAME_WORDS 2048

static const uint8_t call_instruction[] = {0x01, 0x00, 0x00, 0xd4};

bool registers_read(pid_t tid, struct registers *registers)
{
    struct iovec into = {&registers->user, sizeof registers->user};
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &into) < 0)
        return false;
    if (into.iov_len < sizeof registers->user) /* those of a 32-bit thread, of which the 16th is the pc */
        registers->user = (struct user_regs_struct){.pc = registers->all[7] >> 32, .pstate = 0x10};
    return true;
}

static bool registers_write(pid_t tid, struct registers *registers)
{
    return ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS,
                  &(struct iovec){&registers->user, sizeof registers->user}) == 0;
}

static bool is_call_at(struct reader *reader, uint64_t address)
{
    uint8_t code[sizeof call_instruction];
    return reader_read(reader, address, code, sizeof code) == sizeof code &&
           !memcmp(code, call_instruction, sizeof code);
}

bool registers_at_call(const __u64 *regs, struct reader *reader)
{
    return is_call_at(reader, regs[UW_PC] - sizeof call_instruction) || is_call_at(reader, regs[UW_PC]);
}

bool registers_are_new(const struct registers *registers)
{
    return !memcmp(registers->user.regs, (uint64_t[31]){0}, sizeof registers->user.regs);
}

/* The kernel forgets the call before it stops the thread, and has rewound one that it will restart. */
static long leaving_call(const struct registers *registers, struct reader *reader)
{
    bool follows_call =
        !UW_IS_32_BIT(registers->all) && is_call_at(reader, registers->all[UW_PC] - sizeof call_instruction);
    return follows_call ? (long)registers->all[NUMBER_TO_CALL] : -1;
}

/* The result has taken its register. The kernel shows its own copy only at a stop whose code is a filter's.
 */
bool call_read_first_argument(pid_t tid, struct system_call *call)
{
    siginfo_t reason;
    struct __ptrace_syscall_info shown = {0};
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &reason) < 0)
        return false;
    siginfo_t filtered = reason;
    filtered.si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &filtered);
    ptrace(PTRACE_GET_SYSCALL_INFO, tid, table_pointer(sizeof shown), &shown);
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &reason);
    call->arguments[0] = shown.seccomp.args[0];
    return shown.op == PTRACE_SYSCALL_INFO_SECCOMP;
}

static bool has_signal_to_handle(pid_t tid, int signal)
{
    struct task_files files = task_files_of(0, tid);
    struct task_status status;
    return task_read_status(&files, &status) &&
           (status.pending | (signal ? 1ULL << (signal - 1) : 0)) & ~status.blocked & status.handled;
}

/* A thread that returns from a handler to a call that it interrupted looks the same, but for the spent frame.
 */
static bool has_left_handler(const struct registers *registers, struct reader *reader)
{
    uint64_t below[SIGNAL_FRAME_WORDS] = {0}, sp = registers->all[UW_SP];
    for (size_t size = sizeof below; size && reader_read(reader, sp - size, below, size) < 0;)
        size /= 2;
    return memmem(below, sizeof below, registers->all, (UW_PC + 1) * sizeof *registers->all);
}

/* A handler on a stack of its own leaves no such frame, and any value as the first argument. */
static bool is_likely_call(pid_t tid, const struct system_call *call)
{
    char path[64], link[64] = "";
    if (call->number == SYS_rt_sigtimedwait || call->number == SYS_io_getevents)
        return call->arguments[0] >> 16;
    if (call->number == SYS_semop || call->number == SYS_semtimedop)
        return call->arguments[0] <= INT32_MAX;
    snprintf(path, sizeof path, "/proc/%d/fd/%lu", tid, call->arguments[0]);
    bool is_poll = call->number == SYS_epoll_pwait || call->number == SYS_epoll_pwait2;
    return readlink(path, link, sizeof link - 1) > 0 &&
           strstr(link, is_poll                              ? "[eventpoll]"
                        : call->number == SYS_io_uring_enter ? "[io_uring]"
                                                             : "socket:");
}

/*
 * A wait's own mask of signals outlasts the stop, and one that it let in now would be handled before the call
 * is made again, which would then wait for it in vain. The kernel shows the mask that it is yet to put back.
 */
static void put_mask_back(pid_t tid)
{
    uint64_t mask;
    if (ptrace(PTRACE_GETSIGMASK, tid, table_pointer(sizeof mask), &mask) == 0)
        ptrace(PTRACE_SETSIGMASK, tid, table_pointer(sizeof mask), &mask);
}

void call_restart(pid_t tid, const struct registers *registers, struct reader *reader, int signal)
{
    struct system_call call = {.number = (long)registers->all[NUMBER_TO_CALL]};
    if (has_signal_to_handle(tid, signal) || has_left_handler(registers, reader) ||
        !call_read_first_argument(tid, &call) || !is_likely_call(tid, &call))
        return;
    struct registers again = *registers;
    again.all[UW_RESULT] = call.arguments[0];
    again.all[UW_PC] -= sizeof call_instruction;
    if (registers_write(tid, &again))
        put_mask_back(tid);
}

#endif

bool call_read(const struct registers *registers, struct reader *reader, struct system_call *call)
{
    call->number = leaving_call(registers, reader);
    call->result = (int64_t)registers->all[UW_RESULT];
    for (int i = 0; i < PROBE_ARGUMENTS; i++)
        call->arguments[i] = registers->all[argument_registers[i]];
    return call->number >= 0;
}

bool call_set_result(pid_t tid, const struct registers *registers, int64_t result)
{
    struct registers changed = *registers;
    changed.all[UW_RESULT] = (__u64)result;
    return registers_write(tid, &changed);
}

__u64 registers_of_sleeper(const struct task_call *call, __u64 regs[UW_REGISTERS])
{
    __u64 known = UW_BIT(UW_SP) | UW_BIT(UW_PC);
    memset(regs, 0, UW_REGISTERS * sizeof *regs);
    regs[UW_SP] = call->sp;
    regs[UW_PC] = call->pc;
    for (int i = 0; call->number >= 0 && i < PROBE_ARGUMENTS; i++) { /* vfork keeps its way back in one */
        regs[argument_registers[i]] = call->arguments[i];
        known |= UW_BIT(argument_registers[i]);
    }
    return known;
}

/* Every process of our ABI has the same vDSO, which ends with its section headers. */
bool call_divert(pid_t tid, const struct registers *registers, uint64_t vdso, const struct system_call *call)
{
    const Elf64_Ehdr *own = table_pointer(getauxval(AT_SYSINFO_EHDR));
    const Elf64_Shdr *sections = own ? (const void *)((const char *)own + own->e_shoff) : NULL;
    for (size_t i = 0; vdso && own && i < own->e_shnum; i++) {
        const char *code = (const char *)own + sections[i].sh_offset;
        const char *found = sections[i].sh_flags & SHF_EXECINSTR
                                ? memmem(code, sections[i].sh_size, call_instruction, sizeof call_instruction)
                                : NULL;
        if (!found)
            continue;
        struct registers changed = *registers;
        for (int at = 0; at < PROBE_ARGUMENTS; at++)
            changed.all[argument_registers[at]] = call->arguments[at];
        changed.all[NUMBER_TO_CALL] = (__u64)call->number;
        changed.all[UW_PC] = vdso + (uint64_t)(found - (const char *)own);
        return registers_write(tid, &changed);
    }
    return false;
}
