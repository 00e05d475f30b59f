/* Reading one's own hardware counter through its first mapped page, with no system call. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

struct counter_value {
    uint64_t count, enabled, running;
};

/* Only for the thread that is being counted. False when the kernel does not allow it now; use read(2) then.
 */
bool user_read(const volatile struct perf_event_mmap_page *page, struct counter_value *value);
