#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int error_set(struct error *error, int code, const char *format, ...)
{
    if (!error)
        return -1;
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    error->code = code;
    return -1;
}

int error_errno(struct error *error, const char *format, ...)
{
    int code = errno;
    char what[sizeof error->message], text[128];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    return error_set(error, code, "%s: %s%s", what, strerror_r(code, text, sizeof text),
                     code == EMFILE ? " (raise the limit with ulimit -n)" : "");
}

int error_no_memory(struct error *error)
{
    return error_set(error, ENOMEM, "out of memory");
}
