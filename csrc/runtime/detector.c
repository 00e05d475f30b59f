#include "runtime/detector.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "runtime/registry.h"

static void tell(struct detector *detector)
{
    detector->has_news = true;
    eventfd_write(detector->wake, 1);
}

static void prepare(struct detector *detector, size_t runtime)
{
    if (detector->prepare && !detector->prepare(detector->context, runtime)) {
        detector->unprepared |= 1U << runtime;
        return;
    }
    detector->unprepared &= ~(1U << runtime);
    tell(detector);
}

static void search(struct detector *detector, const struct image *image)
{
    const struct findings *findings = findings_search(image);
    if (findings->has_vm)
        tell(detector);
    for (size_t i = 0; i < runtime_count; i++) {
        if (findings->files[i] && !findings->files[i]->problem)
            prepare(detector, i);
    }
}

/* The lock is let go meanwhile. */
static void take_turn(struct detector *detector)
{
    struct image *image =
        detector->done < detector->queue.count ? detector->queue.items[detector->done] : NULL;
    detector->must_retry &= image != NULL;
    pthread_mutex_unlock(&detector->lock);
    if (image)
        search(detector, image);
    for (size_t i = 0; !image && i < runtime_count; i++) {
        if (detector->unprepared >> i & 1)
            prepare(detector, i);
    }
    image_unref(image);
    detector->cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    pthread_mutex_lock(&detector->lock);
    if (image && ++detector->done == detector->queue.count) {
        detector->done = detector->queue.count = 0;
        pthread_cond_broadcast(&detector->changed);
    }
}

static void *run(void *argument)
{
    struct detector *detector = argument;
    pthread_setname_np(pthread_self(), OWN_THREAD_NAME);
    pthread_mutex_lock(&detector->lock);
    while (!detector->must_quit) {
        if (detector->queue.count || detector->must_retry)
            take_turn(detector);
        else
            pthread_cond_wait(&detector->changed, &detector->lock);
    }
    pthread_mutex_unlock(&detector->lock);
    return NULL;
}

int detector_start(struct detector *detector)
{
    int result = thread_start(&detector->thread, run, detector);
    detector->has_thread = result == 0;
    return result;
}

static void raise_flag(struct detector *detector, bool *flag)
{
    pthread_mutex_lock(&detector->lock);
    *flag = true;
    pthread_cond_broadcast(&detector->changed);
    pthread_mutex_unlock(&detector->lock);
}

void detector_stop(struct detector *detector)
{
    raise_flag(detector, &detector->must_quit);
    if (detector->has_thread)
        pthread_join(detector->thread, NULL);
    detector->has_thread = false;
    while (detector->queue.count > detector->done)
        image_unref(detector->queue.items[--detector->queue.count]);
    free(detector->queue.items);
    detector->queue.items = NULL;
    detector->done = detector->queue.count = detector->queue.capacity = 0;
}

void detector_add(struct detector *detector, struct image *image)
{
    pthread_mutex_lock(&detector->lock);
    if (vector_push(&detector->queue, image))
        image_ref(image);
    pthread_cond_broadcast(&detector->changed);
    pthread_mutex_unlock(&detector->lock);
}

void detector_retry(struct detector *detector)
{
    if (detector->unprepared)
        raise_flag(detector, &detector->must_retry);
}

void detector_wait(struct detector *detector, uint64_t longest_ns)
{
    uint64_t end = clock_ns(CLOCK_MONOTONIC) + longest_ns;
    struct timespec until = {(time_t)(end / NS_PER_SECOND), (long)(end % NS_PER_SECOND)};
    pthread_mutex_lock(&detector->lock);
    while (detector->queue.count &&
           pthread_cond_clockwait(&detector->changed, &detector->lock, CLOCK_MONOTONIC, &until) == 0) {
    }
    pthread_mutex_unlock(&detector->lock);
}

bool detector_is_busy(struct detector *detector)
{
    pthread_mutex_lock(&detector->lock);
    bool is_busy = detector->queue.count;
    pthread_mutex_unlock(&detector->lock);
    return is_busy;
}
