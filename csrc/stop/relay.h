/*
 * A stop ends a blocking write that has begun, and many programs lose the rest. So we write that, while the
 * thread is held. Its result follows each piece, and so is right whenever we may be killed.
 */
#pragma once

#include "stop/stop.h"

struct relay {
    struct system_call call;
    uint64_t size;
    int fd; /* ours for the same pipe, terminal or socket; -1 if there is none to be had */
    bool is_socket;
};

enum relay_state { RELAY_WAITS, RELAY_OVER, RELAY_FAILED };

/* False unless the call is one that a stop has cut short. */
bool relay_open(struct relay *relay, const struct stop *stop, const struct system_call *call);
/* Writes what there is room for. It is over, too, where the call itself would have ended early. */
enum relay_state relay_continue(struct relay *relay, const struct stop *stop);
