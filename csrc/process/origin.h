/* Who a process is and where it came from, as /proc tells. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct origin {
    pid_t own_pid; /* in its own namespace */
    uid_t user;
    uint64_t age_ns;
    uint64_t error_ns; /* by how much it may be younger */
};

/* One that has gone is taken to be new, and like us. */
struct origin origin_of(pid_t pid);
/* The process that forked this one, if both still run the same program; or 0. */
pid_t origin_forker(pid_t pid);
