/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * nbdkit offers a plugin no way to drop a connection, nor word that it is quitting. So its signal
 * handlers are wrapped to wake a thread, which gives busy clients a moment to be told, closes the
 * volumes, and ends the process if nbdkit is still waiting by then.
 */
#include "stopping.h"

#include "common/units.h"
#include "nbdkit_api.h"
#include "volumes.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define GRACE_MS 500

static const int quit_signals[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP};
static void (*nbdkit_handlers[NSIG])(int);
static sem_t wake;
static pthread_t watcher;
static bool watching;
static atomic_bool cleaning_up;

static void on_signal(int number)
{
    int saved = errno;
    nbdkit_handlers[number](number);
    sem_post(&wake);
    errno = saved;
}

static void *watch(void *unused)
{
    while (sem_wait(&wake) != 0)
        continue;
    for (uint64_t start = monotonic_ms(); !cleaning_up; sleep_ms(10)) {
        if (monotonic_ms() - start >= GRACE_MS)
            _exit(volumes_stop() == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return unused;
}

int stopping_watch(void)
{
    sem_init(&wake, 0, 0);
    int error = -pthread_create(&watcher, NULL, watch, NULL);
    if (error) {
        nbdkit_error("cannot start a thread: %s", error_text(error));
        return -1;
    }
    watching = true;
    for (size_t i = 0; i < sizeof quit_signals / sizeof *quit_signals; i++) {
        struct sigaction action;
        sigaction(quit_signals[i], NULL, &action);
        if (action.sa_flags & SA_SIGINFO || action.sa_handler == SIG_DFL ||
            action.sa_handler == SIG_IGN)
            continue;
        nbdkit_handlers[quit_signals[i]] = action.sa_handler;
        action.sa_handler = on_signal;
        sigaction(quit_signals[i], &action, NULL);
    }
    return 0;
}

void stopping_unwatch(void)
{
    if (!watching)
        return;
    watching = false;
    cleaning_up = true;
    sem_post(&wake);
    pthread_join(watcher, NULL);
}
