#include "base/http.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define CURL_FUNCTIONS(each)                                                                                 \
    each(easy_init) each(easy_setopt) each(easy_getinfo) each(easy_strerror) each(easy_cleanup)              \
        each(multi_init) each(multi_add_handle) each(multi_remove_handle) each(multi_perform)                \
            each(multi_poll) each(multi_info_read) each(multi_cleanup) each(slist_append)                    \
                each(slist_free_all) each(global_init)
#define DECLARE(name) __typeof__(curl_##name) *(name);
#define RESOLVE(name) found = found && (*(void **)&http->name = dlsym(library, "curl_" #name));

struct transfer {
    CURL *easy;
    struct curl_slist *headers;
    struct http_response response;
    char failure[CURL_ERROR_SIZE], body[4096];
};

struct http {
    CURL_FUNCTIONS(DECLARE)
    CURLM *multi; /* keeps the connections between requests */
    struct transfer transfers[HTTP_SLOTS];
};

struct http *http_open(struct error *error)
{
    /* It stays loaded: its TLS library registers handlers that outlive any of our handles. */
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) {
        error_set(error, ENOENT, "sending over HTTP needs libcurl (Debian: libcurl4): %s", dlerror());
        return NULL;
    }
    struct http *http = calloc(1, sizeof *http);
    bool found = http;
    CURL_FUNCTIONS(RESOLVE)
    dlclose(library);
    if (found && http->global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK && (http->multi = http->multi_init()))
        return http;
    error_set(error, ENOTSUP, "cannot set up libcurl; it must be version 7.66 or later");
    free(http);
    return NULL;
}

static void end_request(const struct http *http, struct transfer *transfer)
{
    if (transfer->easy) {
        http->multi_remove_handle(http->multi, transfer->easy);
        http->easy_cleanup(transfer->easy);
    }
    http->slist_free_all(transfer->headers);
    transfer->easy = NULL;
    transfer->headers = NULL;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the type */
static size_t keep_body(char *bytes, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    size_t room = sizeof transfer->body - transfer->response.body_size, kept = size < room ? size : room;
    memcpy(transfer->body + transfer->response.body_size, bytes, kept);
    transfer->response.body_size += kept;
    return one * size;
}

static int close_on_exec(void *context, curl_socket_t fd, curlsocktype purpose)
{
    (void)context;
    (void)purpose;
    return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

/* Certificates are verified and redirections are not followed, both by default. */
static bool configure(const struct http *http, struct transfer *transfer, const struct http_request *request)
{
    for (const char *const *header = request->headers; *header; header++) {
        struct curl_slist *longer = http->slist_append(transfer->headers, *header);
        if (!longer)
            return false;
        transfer->headers = longer;
    }
    CURL *easy = transfer->easy;
    return !http->easy_setopt(easy, CURLOPT_URL, request->url) &&
           !http->easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers) &&
           !http->easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size) &&
           !http->easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, request->body) &&
           !http->easy_setopt(easy, CURLOPT_TIMEOUT_MS, request->timeout_ms) &&
           !http->easy_setopt(easy, CURLOPT_NOSIGNAL, 1L) &&
           !http->easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->failure) &&
           !http->easy_setopt(easy, CURLOPT_WRITEFUNCTION, keep_body) &&
           !http->easy_setopt(easy, CURLOPT_WRITEDATA, transfer) &&
           !http->easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, close_on_exec) &&
           (!request->ca_file || (!http->easy_setopt(easy, CURLOPT_CAINFO, request->ca_file) &&
                                  !http->easy_setopt(easy, CURLOPT_CAPATH, NULL)));
}

int http_post(struct http *http, size_t slot, const struct http_request *request, struct error *error)
{
    struct transfer *transfer = &http->transfers[slot];
    end_request(http, transfer);
    transfer->response = (struct http_response){.slot = slot, .body = transfer->body};
    transfer->failure[0] = '\0';
    transfer->easy = http->easy_init();
    if (transfer->easy && configure(http, transfer, request) &&
        http->multi_add_handle(http->multi, transfer->easy) == CURLM_OK)
        return 0;
    end_request(http, transfer);
    return error_set(error, EINVAL, "libcurl cannot make this request");
}

static const struct http_response *conclude(const struct http *http, struct transfer *transfer,
                                            CURLcode result)
{
    struct http_response *response = &transfer->response;
    if (result == CURLE_OK) {
        curl_off_t seconds = 0;
        http->easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &response->status);
        http->easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &seconds);
        response->retry_after = (long)seconds;
    } else {
        response->failure = transfer->failure[0] ? transfer->failure : http->easy_strerror(result);
    }
    end_request(http, transfer);
    return response;
}

static const struct http_response *advance(struct http *http)
{
    int running, queued;
    bool is_broken = http->multi_perform(http->multi, &running) != CURLM_OK;
    const CURLMsg *message = http->multi_info_read(http->multi, &queued);
    for (struct transfer *each = http->transfers; each < http->transfers + HTTP_SLOTS; each++) {
        if (message ? each->easy == message->easy_handle : is_broken && each->easy)
            return conclude(http, each, message ? message->data.result : CURLE_OUT_OF_MEMORY);
    }
    return NULL;
}

const struct http_response *http_wait(struct http *http, int milliseconds)
{
    const struct http_response *response = advance(http);
    if (response)
        return response;
    http->multi_poll(http->multi, NULL, 0, milliseconds, NULL);
    return advance(http);
}

void http_close(struct http *http)
{
    if (!http)
        return;
    for (size_t slot = 0; slot < HTTP_SLOTS; slot++)
        end_request(http, &http->transfers[slot]);
    http->multi_cleanup(http->multi);
    free(http);
}
