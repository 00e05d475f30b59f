#include "perf/dither.h"

#include <math.h>

#include "base/clock.h"
#include "base/hash.h"

#define SHORTEST_CLOCK_PERIOD 10000 /* the kernel's */
#define LEAST_SHARE 0.93
#define MOST_SHARE 0.96
#define MAX_TRIES 256
#define FEWEST_TICKS 64

bool event_is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
}

/* Near a simple fraction, ticks would creep through a program's cycle, and not spread over it. */
static bool is_far_from_fractions(double ratio, int largest_divisor)
{
    for (int n = 1; n <= largest_divisor; n++) {
        if (fabs(remainder(ratio * n, 1)) < fmin(0.04, 0.25 / n))
            return false;
    }
    return true;
}

__u64 dither_period(const struct perf_event_attr *attr)
{
    double asked = (double)attr->sample_period, period = asked;
    if (attr->freq || asked * LEAST_SHARE < (event_is_clock(attr) ? SHORTEST_CLOCK_PERIOD : 1))
        return attr->sample_period;
    uint64_t noise = clock_ns(CLOCK_MONOTONIC);
    /* Programs keep time in whole milliseconds, or in step with the rate that people ask for. */
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        noise = hash_mix(noise, (uint64_t)tries);
        period = asked * (LEAST_SHARE + (MOST_SHARE - LEAST_SHARE) * ldexp((double)(noise >> 11), -53));
        if (is_far_from_fractions(period / asked, 64) &&
            (period < 2 * NS_PER_MS || is_far_from_fractions(period / NS_PER_MS, 8)))
            break;
    }
    return (__u64)period;
}

__u64 eased_period(__u64 current, __u64 asked, uint64_t since_ns)
{
    __u64 longest = since_ns / FEWEST_TICKS;
    if (asked <= current || asked <= longest)
        return asked;
    return longest >= 2 * current ? longest : current;
}
