/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * nbdkit has no callback for the moment that it is told to quit, but every nbdkit_nanosleep fails
 * from then on. So a thread tries that, gives busy clients a moment to be told, closes the volumes,
 * and ends the process if nbdkit is still waiting by then.
 */
#include "nbdkit/stopping.h"

#include "common/units.h"
#include "nbdkit/handshakes.h"
#include "nbdkit/nbdkit_api.h"
#include "nbdkit/volumes.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define GRACE_MS 500
#define LOOK_MS 100

static pthread_t watcher;
static bool watching;
static sem_t cleaning_up;

static bool cleans_up_within(uint64_t ms)
{
    const uint64_t due_ms = monotonic_ms() + ms;
    const struct timespec due = timespec_of_ms(due_ms);
    return TEMP_FAILURE_RETRY(sem_clockwait(&cleaning_up, CLOCK_MONOTONIC, &due)) == 0;
}

/* nbdkit logs that failure as an error, so it is asked only while clients could hold it up. */
static bool is_held_up(void)
{
    return handshakes_any_connection() && nbdkit_nanosleep(0, 0) != 0;
}

static void *watch(void *unused)
{
    while (!is_held_up())
        if (cleans_up_within(LOOK_MS))
            return unused;
    if (!cleans_up_within(GRACE_MS))
        _exit(volumes_stop() == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    return unused;
}

int stopping_watch(void)
{
    sem_init(&cleaning_up, 0, 0);
    int error = -pthread_create(&watcher, NULL, watch, NULL);
    watching = !error;
    if (error)
        nbdkit_error("cannot start a thread: %s", error_text(error));
    return error ? -1 : 0;
}

void stopping_unwatch(void)
{
    if (!watching)
        return;
    watching = false;
    sem_post(&cleaning_up);
    pthread_join(watcher, NULL);
}
