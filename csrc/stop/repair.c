#include "stop/repair.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/table.h"

#define LONGEST_TRANSFER 0x7ffff000ULL /* the kernel's */

enum { MEMORY_DEVICES = 1, ZERO = 5, RANDOM = 8, URANDOM = 9 };

static char *read_file_of(pid_t tid, const char *name, size_t *size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
    return file_read_all(path, 1 << 20, size);
}

static uint64_t auxiliary_value(pid_t tid, uint64_t type)
{
    size_t size = 0;
    Elf64_auxv_t *all = (void *)read_file_of(tid, "auxv", &size);
    uint64_t value = 0;
    for (size_t i = 0; all && i < size / sizeof *all; i++)
        value = all[i].a_type == type ? all[i].a_un.a_val : value;
    free(all);
    return value;
}

static bool gives_privileges(pid_t tid, struct stat *program)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    return stat(path, program) == 0 &&
           (program->st_mode & (S_ISUID | S_ISGID) || getxattr(path, "security.capability", NULL, 0) > 0);
}

static bool names_program(pid_t tid, struct reader *reader, uint64_t address, const struct stat *program)
{
    char name[PATH_MAX] = "", path[PATH_MAX + 64];
    struct stat named;
    reader_read(reader, address, name, sizeof name - 1);
    snprintf(path, sizeof path, "/proc/%d/%s/%s", tid, name[0] == '/' ? "root" : "cwd", name);
    return stat(path, &named) == 0 && named.st_dev == program->st_dev && named.st_ino == program->st_ino;
}

/*
 * The kernel gives a setuid program no privileges if it is traced during its exec. It has yet to run, and has
 * its arguments on its stack, so it can exec once more when we have let go.
 */
static void redo_exec(const struct stop *stop, struct reader *reader)
{
    struct stat program;
    uint64_t sp = stop->registers.all[UW_SP], count;
    if (!gives_privileges(stop->tid, &program) || reader_read(reader, sp, &count, sizeof count) < 0)
        return;
    uint64_t name = auxiliary_value(stop->tid, AT_EXECFN);
    struct system_call exec = {SYS_execve, {name, sp + 8, sp + 8 * (count + 2)}, 0};
    if (names_program(stop->tid, reader, name, &program))
        call_divert(stop->tid, &stop->registers, auxiliary_value(stop->tid, AT_SYSINFO_EHDR), &exec);
}

/* Does the rest of a read of zeros or of random bytes. To start it again could take for ever. */
static enum repair fill(const struct stop *stop, uint64_t address, uint64_t size, uint64_t done,
                        bool is_random)
{
    uint8_t bytes[32 << 10] = {0};
    for (size = size < LONGEST_TRANSFER ? size : LONGEST_TRANSFER; done < size;) {
        size_t part = size - done < sizeof bytes ? size - done : sizeof bytes;
        if (is_random && getrandom(bytes, part, 0) != (ssize_t)part)
            break;
        ssize_t written = process_vm_writev(stop->tid, &(struct iovec){bytes, part}, 1,
                                            &(struct iovec){table_pointer(address + done), part}, 1, 0);
        if (written <= 0)
            break;
        done += (uint64_t)written;
    }
    call_set_result(stop->tid, &stop->registers, (int64_t)done);
    return REPAIR_IN_STEAD;
}

static enum repair finish_read(const struct stop *stop, const struct system_call *call)
{
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", stop->tid, (int)call->arguments[0]);
    if (stat(path, &file) < 0 || !S_ISCHR(file.st_mode) || major(file.st_rdev) != MEMORY_DEVICES)
        return REPAIR_DONE;
    unsigned device = minor(file.st_rdev);
    return device == ZERO || device == RANDOM || device == URANDOM
               ? fill(stop, call->arguments[1], call->arguments[2], (uint64_t)call->result, device != ZERO)
               : REPAIR_DONE;
}

enum repair repair_call(const struct stop *stop, struct reader *reader, struct relay *relay)
{
    struct system_call call;
    if (registers_are_new(&stop->registers) && !UW_IS_32_BIT(stop->registers.all))
        redo_exec(stop, reader);
    if (!call_read(&stop->registers, reader, &call))
        return REPAIR_DONE;
    /* Most calls restart by themselves. Those with a timeout that they cannot resume fail instead. */
    if (call.result == -EINTR && call.number != SYS_close)
        call_restart(stop->tid, &stop->registers, reader, stop->signal);
    if (call.result <= 0)
        return REPAIR_DONE;
    /* These look for signals between pages. */
    uint64_t done = (uint64_t)call.result;
    if (call.number == SYS_getrandom && done < call.arguments[1] &&
        call_read_first_argument(stop->tid, &call))
        return fill(stop, call.arguments[0], call.arguments[1], done, true);
    if (call.number == SYS_read && done < call.arguments[2] && done % BLOCK_BYTES == 0 &&
        call_read_first_argument(stop->tid, &call))
        return finish_read(stop, &call);
    /* A signal of its own would have cut it as well. */
    return !stop->signal && relay_open(relay, stop, &call) ? REPAIR_CUT_SHORT : REPAIR_DONE;
}
