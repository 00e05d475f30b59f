#include "stop/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/major.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/table.h"

#define MAX_PIECES 1024
#define PIECE_BYTES (64 << 10)
#define PIECES_AT_ONCE 16
#define SIGNAL_BIT(number) (1ULL << ((number)-1))

/* The memory of a call that waits until it has transferred all of that. Returns how many pieces it has. */
static size_t list_pieces(pid_t tid, const struct system_call *call, struct iovec pieces[MAX_PIECES])
{
    const uint64_t *arguments = call->arguments;
    struct reader reader = {.pid = tid, .thread = -1};
    struct msghdr message = {.msg_iov = table_pointer(arguments[1]), .msg_iovlen = arguments[2]};
    pieces[0] = (struct iovec){table_pointer(arguments[1]), arguments[2]};
    if (call->number == SYS_write || call->number == SYS_sendto)
        return call->number == SYS_write || !(arguments[3] & MSG_DONTWAIT);
    if (call->number == SYS_recvfrom)
        return (arguments[3] & (MSG_DONTWAIT | MSG_WAITALL)) == MSG_WAITALL;
    bool has_list = call->number == SYS_writev ||
                    (call->number == SYS_sendmsg && !(arguments[2] & MSG_DONTWAIT) &&
                     reader_read(&reader, arguments[1], &message, sizeof message) == sizeof message);
    ssize_t got =
        has_list && message.msg_iovlen <= MAX_PIECES
            ? reader_read(&reader, (uintptr_t)message.msg_iov, pieces, message.msg_iovlen * sizeof *pieces)
            : 0;
    return got > 0 ? (size_t)got / sizeof *pieces : 0;
}

static bool blocks(pid_t tid, int fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", tid, fd);
    char *text = file_read_all(path, 1 << 20, NULL);
    const char *flags = text ? strstr(text, "flags:") : NULL;
    bool does = flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
    free(text);
    return does;
}

/* A container's seccomp profile may deny this. */
static int take_socket(pid_t pid, int fd)
{
    int process = (int)syscall(SYS_pidfd_open, pid, 0);
    int taken = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    file_close(&process);
    return taken;
}

bool relay_open(struct relay *relay, const struct stop *stop, const struct system_call *call)
{
    struct iovec pieces[MAX_PIECES];
    *relay = (struct relay){*call, .fd = -1};
    for (size_t i = list_pieces(stop->tid, call, pieces); i-- > 0;)
        relay->size += pieces[i].iov_len;
    if ((uint64_t)call->result >= relay->size || !call_read_first_argument(stop->tid, &relay->call))
        return false;
    int fd = (int)relay->call.arguments[0];
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", stop->tid, fd);
    if (stat(path, &file) < 0 || S_ISREG(file.st_mode) || S_ISBLK(file.st_mode) || !blocks(stop->tid, fd))
        return false;
    /* To open any other device anew may not give the same one. */
    bool is_terminal =
        S_ISCHR(file.st_mode) && major(file.st_rdev) - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT;
    relay->is_socket = S_ISSOCK(file.st_mode);
    if (relay->is_socket && call->number != SYS_recvfrom)
        relay->fd = take_socket(stop->pid, fd);
    else if (S_ISFIFO(file.st_mode) || is_terminal)
        relay->fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return true;
}

static ssize_t read_next(const struct relay *relay, pid_t tid, void *bytes)
{
    struct iovec pieces[MAX_PIECES], *first = pieces, *end = pieces + list_pieces(tid, &relay->call, pieces);
    size_t skipped = (size_t)relay->call.result;
    for (; first < end && skipped >= first->iov_len; first++)
        skipped -= first->iov_len;
    if (first == end)
        return -1;
    *first = (struct iovec){(char *)first->iov_base + skipped, first->iov_len - skipped};
    return process_vm_readv(tid, &(struct iovec){bytes, PIECE_BYTES}, 1, first, (size_t)(end - first), 0);
}

/* Or it has been killed. */
static bool has_signal(const struct stop *stop)
{
    const uint64_t harmless =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGCONT);
    struct task_files files = task_files_of(stop->pid, stop->tid);
    struct task_status status;
    return !task_read_status(&files, &status) || status.state != 't' ||
           status.pending & ~status.blocked & ~status.ignored & (status.handled | ~harmless);
}

enum relay_state relay_continue(struct relay *relay, const struct stop *stop)
{
    uint8_t bytes[PIECE_BYTES];
    for (int i = 0; i < PIECES_AT_ONCE && (uint64_t)relay->call.result < relay->size; i++) {
        ssize_t size = relay->fd < 0 ? -1 : read_next(relay, stop->tid, bytes);
        if (size <= 0)
            return has_signal(stop) ? RELAY_OVER : RELAY_FAILED;
        size = relay->is_socket ? send(relay->fd, bytes, (size_t)size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                : write(relay->fd, bytes, (size_t)size);
        if (size < 0)
            return errno == EAGAIN && !has_signal(stop) ? RELAY_WAITS : RELAY_OVER;
        if (!call_set_result(stop->tid, &stop->registers, relay->call.result += size))
            return RELAY_OVER;
    }
    return (uint64_t)relay->call.result < relay->size ? RELAY_WAITS : RELAY_OVER;
}
