/*
 * An event that fired exactly once a period would see only one phase of a program with that period. So it is
 * made to fire more often, and the surplus is dropped at random. Shared by the kernel and user space.
 */
#pragma once

#include <linux/types.h>

/* A zeroed one is ready. */
struct thinning {
    struct thinning_round {
        __s64 done;   /* of a period */
        __s64 chosen; /* the point of this round, from 1; 0 until it is drawn */
    } rounds[2];
    __u64 period; /* that they are of */
};

/*
 * Takes a tick that stands for `worth` events, and returns its weight as a sample: the period, or 0 to drop
 * it. Each round has exactly one of the rarer outcome, so the weights add up to within a period or two.
 */
static inline __attribute__((always_inline)) __u64 thin(struct thinning *state, __u64 worth, __u64 period,
                                                        __u64 noise)
{
    /* A round that is cut short has had its fair chance of a sample. */
    if (state->period != period)
        *state = (struct thinning){.period = period};
    if (worth >= period)
        return worth;
    int mostly_kept = worth > period / 2;
    struct thinning_round *round = mostly_kept ? &state->rounds[1] : &state->rounds[0];
    if (!round->chosen) {
        noise *= 0x9e3779b97f4a7c15ULL;
        noise = (noise ^ noise >> 32) * 0x9e3779b97f4a7c15ULL;
        round->chosen = (__s64)((noise >> 8) % period) + 1;
    }
    round->done += (__s64)(mostly_kept ? period - worth : worth);
    int is_chosen = round->done >= round->chosen;
    if (is_chosen) {
        round->done -= (__s64)period;
        round->chosen = 0;
    }
    return is_chosen != mostly_kept ? period : 0;
}

/* A zeroed one is ready. */
struct pacing {
    __u64 period, seen, chosen; /* of this round */
    __u64 began;
};

/*
 * Takes each occurrence of an event, and returns its weight as a sample or 0, for about one sample an
 * interval. The kernel's own frequency mode extrapolates from the gap between two, which in a burst gives
 * periods far above all that ever happens. Here a period at most doubles, after a round that has really been
 * that long.
 */
static inline __attribute__((always_inline)) __u64 pace(struct pacing *state, __u64 interval, __u64 now,
                                                        __u64 noise)
{
    __u64 intervals = (now - state->began) / interval;
    if (intervals >= 2 || state->seen >= state->period) {
        if (intervals >= 2)
            state->period >>= intervals < 64 ? intervals / 2 : 63;
        else if (now - state->began < interval / 2)
            state->period *= 2;
        state->period += !state->period;
        state->chosen = noise % state->period + 1;
        state->seen = 0;
        state->began = now;
    }
    return ++state->seen == state->chosen ? state->period : 0;
}
