#include "symbolize/lines.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define MAX_LINE 16384

void lines_read(int fd, uint64_t *offset, uint64_t limit, bool (*visit)(void *context, const char *line),
                void *context)
{
    char buffer[2 * MAX_LINE];
    size_t held = 0;
    /* Reads follow on from each other: a file of /proc starts over at each seek. */
    for (uint64_t position = *offset; position < limit;) {
        ssize_t got = pread(fd, buffer + held, sizeof buffer - held, (off_t)position);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return;
        position += (uint64_t)got;
        char *line = buffer, *end = buffer + held + got;
        for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
            *offset = position - (uint64_t)(end - stop - 1);
            stop[stop > line && stop[-1] == '\r' ? -1 : 0] = '\0';
            if (stop - line > MAX_LINE)
                line[MAX_LINE] = '\0';
            if (!visit(context, line))
                return;
        }
        held = end - line < MAX_LINE ? (size_t)(end - line) : MAX_LINE;
        memmove(buffer, line, held);
    }
}

static int hex_digit(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return (digit | 0x20) >= 'a' && (digit | 0x20) <= 'f' ? (digit | 0x20) - 'a' + 10 : -1;
}

const char *lines_hex(const char *text, uint64_t *value)
{
    const char *first = text + (text[0] == '0' && (text[1] | 0x20) == 'x' ? 2 : 0), *at = first;
    for (*value = 0; hex_digit(*at) >= 0; at++) {
        if (*value >> 60)
            return NULL;
        *value = *value << 4 | (uint64_t)hex_digit(*at);
    }
    return at > first ? at : NULL;
}

bool lines_field(const char **text, uint64_t *value)
{
    const char *end = lines_hex(*text, value);
    if (!end)
        return false;
    *text = end + strspn(end, " \t");
    return *text > end;
}
