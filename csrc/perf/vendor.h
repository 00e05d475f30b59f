/* The processor makers' event names, through libpfm4, which is loaded on first use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct vendor_event {
    uint32_t type;
    uint64_t config, config1, config2;
    bool exclude_user, exclude_kernel;
};

/* Fails with ENOENT where the name is not libpfm's at all, and EINVAL where a part of it is wrong. */
int vendor_encode(const char *name, struct vendor_event *event, struct error *error);
/* Visits the events of this machine's PMUs, once for each unit mask. `mask` is NULL where there is none. */
void vendor_list(void (*visit)(void *context, const char *pmu, const char *event, const char *mask),
                 void *context);
