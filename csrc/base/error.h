/* A failure, as the Lua side reports it: an errno and a sentence that says what to do. */
#pragma once

struct error {
    int code;
    char message[768];
};

/* Both fill `error`, which may be NULL, and return -1. */
int error_set(struct error *error, int code, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* Takes the code from errno and appends its text to the message. */
int error_errno(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
int error_no_memory(struct error *error);
