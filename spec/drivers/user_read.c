/*
 * user_read: runs the reading of a counter in user space against a page as x86's kernel writes it. rdpmc
 * traps where no counter is mapped, and a handler stands in for the PMU. Prints each count, or "no" for a
 * refusal.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#include "perf/user_read.h"

#ifdef __x86_64__

#define FIXED_COUNTER (1 << 30)
#define MASK ((1ULL << 48) - 1)

static volatile struct perf_event_mmap_page page;
static volatile uint64_t counter;
static volatile sig_atomic_t is_preempted;

static void emulate_rdpmc(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if ((uint32_t)registers[REG_RCX] != FIXED_COUNTER)
        _Exit(3);
    registers[REG_RAX] = (greg_t)(counter & UINT32_MAX);
    registers[REG_RDX] = (greg_t)(counter >> 32);
    registers[REG_RIP] += 2;
    if (is_preempted) { /* the kernel folds the count into the offset, and starts the counter anew */
        is_preempted = 0;
        page.offset += 5000;
        counter -= 4000;
        page.lock += 2;
    }
}

static void show(void)
{
    struct counter_value value;
    if (user_read(&page, &value))
        printf("%" PRIu64 "\n", (uint64_t)value.count);
    else
        puts("no");
}

int main(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = emulate_rdpmc, .sa_flags = SA_SIGINFO}, NULL);
    /* A counter starts at minus its period, and the offset makes up for that. */
    const int64_t period = (1LL << 47) - 1;
    page.cap_user_rdpmc = 1;
    page.pmc_width = 48;
    page.index = FIXED_COUNTER + 1;
    page.offset = period;
    counter = (uint64_t)(7000 - period) & MASK;
    show();
    is_preempted = 1;
    show();
    page.time_enabled = 1; /* it has taken turns, and the page does not tell the time */
    show();
    page.cap_user_time = 1;
    show();
    page.index = 0;
    show();
    return 0;
}

#else

int main(void)
{
    return 0;
}

#endif
