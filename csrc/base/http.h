/* Several HTTP POSTs at once, without blocking, through libcurl: it is loaded only when this is opened. */
#pragma once

#include <stddef.h>

#include "base/error.h"

#define HTTP_SLOTS 64

struct http;

/* Everything is copied. */
struct http_request {
    const char *url, *body;
    size_t body_size;
    const char *const *headers; /* ends in NULL */
    const char *ca_file;        /* NULL for the system's authorities */
    long timeout_ms;
};

/* Valid until the next call. */
struct http_response {
    size_t slot;
    long status;      /* 0 if the server did not answer */
    long retry_after; /* seconds, or 0 */
    const char *failure;
    const char *body; /* its start */
    size_t body_size;
};

struct http *http_open(struct error *error);
/* Abandons any request under way in that slot. */
int http_post(struct http *http, size_t slot, const struct http_request *request, struct error *error);
/* Works for at most this long. Returns NULL if no request has ended. */
const struct http_response *http_wait(struct http *http, int milliseconds);
void http_close(struct http *http);
