/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * nbdkit has no callback for the moment that it is told to quit, but it ends every nbdkit_nanosleep
 * then. So a thread sleeps there, gives busy clients a moment to be told, closes the volumes, and
 * ends the process if nbdkit is still waiting by then.
 */
#include "stopping.h"

#include "common/units.h"
#include "nbdkit_api.h"
#include "volumes.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define GRACE_MS 500
#define SLEEP_S 86400

static pthread_t watcher;
static bool watching;
static atomic_bool cleaning_up;

static void *watch(void *unused)
{
    while (nbdkit_nanosleep(SLEEP_S, 0) == 0)
        continue;
    for (uint64_t start = monotonic_ms(); !cleaning_up; sleep_ms(10)) {
        if (monotonic_ms() - start >= GRACE_MS)
            _exit(volumes_stop() == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return unused;
}

int stopping_watch(void)
{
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
    cleaning_up = true;
    nbdkit_shutdown(); /* `nbdkit --single` gets here without having been told to quit */
    pthread_join(watcher, NULL);
}
