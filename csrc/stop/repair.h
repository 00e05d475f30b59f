/* Undoes what a stop has done to the system call that a thread was in, before the thread can see it. */
#pragma once

#include "stop/relay.h"

enum repair {
    REPAIR_DONE,      /* or there was no need */
    REPAIR_IN_STEAD,  /* we have done the rest of the call's work */
    REPAIR_CUT_SHORT, /* a transfer has ended early, and the relay is open */
};

enum repair repair_call(const struct stop *stop, struct reader *reader, struct relay *relay);
