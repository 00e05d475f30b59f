#include "preload/link.h"

#include <errno.h>
#include <sys/mman.h>

#define MILLISECOND 1000000L
#define FIRST_NAP MILLISECOND
#define LONGEST_NAP (8 * MILLISECOND)
#define PATIENCE (2000 * MILLISECOND)
/* Some kernels take a child's probes away for a moment. */
#define PATIENCE_UNPROBED (100 * MILLISECOND)

_Atomic(struct since_fork *) since_fork;
OF_THREAD struct membership membership;

static bool bell_is_probed(void)
{
    return is_probed((uintptr_t)prof_bell);
}

static struct since_fork *find_process(void)
{
    struct since_fork *process = since_fork, *other = NULL;
    if (process || !(process = pages_new(sizeof *process, MAP_PRIVATE, MADV_WIPEONFORK)) ||
        atomic_compare_exchange_strong(&since_fork, &other, process))
        return process;
    pages_free(process, sizeof *process);
    return other;
}

/* Other threads may still be using the old one, so it stays. */
static struct link *replace(struct since_fork *process, struct link *old)
{
    static _Atomic uint32_t last_serial;
    struct link *link = pages_new(sizeof *link, MAP_PRIVATE, MADV_DONTFORK);
    struct channel *channel = link ? pages_new(sizeof *channel, MAP_SHARED, MADV_DONTFORK) : NULL;
    if (channel) {
        link->channel = channel;
        link->serial = ++last_serial;
        if (atomic_compare_exchange_strong(&process->link, &old, link))
            return link;
    }
    pages_free(channel, sizeof *channel);
    pages_free(link, sizeof *link);
    return channel ? old : NULL;
}

struct link *link_open(void)
{
    static atomic_bool has_failed;
    if (!bell_is_probed() || has_failed)
        return NULL;
    struct since_fork *process = find_process();
    struct link *link = process ? process->link : NULL;
    if (process && (!link || link->channel->state == CHANNEL_CLOSED))
        link = replace(process, link);
    if (!link) {
        has_failed = true;
        prof_bell(NULL, 0, 0, 0, 0, 0);
        return NULL;
    }
    struct channel *channel = link->channel;
    if ((channel->state == CHANNEL_NEW || channel->state == CHANNEL_DESERTED) && !link_ask(link, 0, false))
        channel->lost++;
    return channel->state == CHANNEL_ON ? link : NULL;
}

static uint32_t number_of_thread(struct link *link)
{
    if (membership.serial != link->serial)
        membership = (struct membership){link->serial, ++link->last_thread % (1U << THREAD_BITS)};
    return membership.number;
}

void link_join(struct link *link)
{
    prof_bell(link->channel, link->channel->owner, number_of_thread(link), 0, 0, 0);
}

/* Prof keeps no list of who is waiting: one that it cannot answer yet rings again. */
bool link_ask(struct link *link, uint64_t position, bool is_news)
{
    struct channel *channel = link->channel;
    uint32_t ticket = ++link->last_ticket, progress = channel->progress;
    _Atomic uint32_t *answer = &channel->answers[ticket % CHANNEL_ANSWERS];
    if (link->given_up_at == progress + 1ULL)
        return false;
    for (long nap = FIRST_NAP, waited = 0; waited < (bell_is_probed() ? PATIENCE : PATIENCE_UNPROBED);) {
        uint32_t seen = *answer;
        if ((int32_t)(seen - ticket) >= 0)
            return true;
        prof_bell(channel, channel->owner, number_of_thread(link), ticket, position, is_news);
        waited += word_wait(answer, seen, nap) == ETIMEDOUT ? nap : nap / 16;
        nap += nap < LONGEST_NAP ? nap : 0;
        if (channel->progress != progress) {
            progress = channel->progress;
            waited = 0;
        }
    }
    link->given_up_at = progress + 1ULL;
    if (!bell_is_probed())
        channel->state = CHANNEL_DESERTED;
    return false;
}

bool link_make_room(struct link *link)
{
    struct channel *channel = link->channel;
    if (link_ask(link, channel->head - CHANNEL_RING_WORDS * 3 / 4, false) && channel->state == CHANNEL_ON)
        return true;
    channel->lost++;
    return false;
}
