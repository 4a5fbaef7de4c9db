/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/worker.h"

#include "store/checkpoint.h"
#include "store/host.h"
#include "store/puncher.h"
#include "store/reaper.h"
#include "store/relocation.h"
#include "store/reseal.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

#define CHANGED_INTERVAL_MS ((uint64_t)60 * 1000)
/* An idle volume still saves its clock, so that a power cut prolongs locks by no more than this. */
#define IDLE_INTERVAL_MS ((uint64_t)10 * 60 * 1000)
#define TICK_SECONDS 1

static bool checkpoint_is_overdue(struct volume *volume)
{
    const uint64_t age = volume_clock(volume, NULL) - volume->checkpoint.frozen_at_ms;
    return volume->checkpoint.phase == CHECKPOINT_IDLE &&
           age >= (volume->cache.dirty_nodes > 0 ? CHANGED_INTERVAL_MS : IDLE_INTERVAL_MS);
}

/* May wait. */
static bool work_once(struct volume *volume)
{
    budget_review(volume);
    if (volume_changeable(volume) == 0)
        host_watch(volume);
    if (volume_changeable(volume) != 0)
        return false;
    if (checkpoint_step(volume))
        return true;
    if (checkpoint_is_due(volume) || checkpoint_is_overdue(volume)) {
        (void)checkpoint_freeze(volume);
        return true;
    }
    return puncher_step(volume) || reaper_step(volume) || relocation_step(volume) ||
           reseal_in_background(volume) || checkpoint_is_due(volume);
}

bool volume_work(struct volume *volume)
{
    volume_lock(volume);
    const bool worked = work_once(volume);
    volume_unlock(volume);
    return worked;
}

static void *work(void *argument)
{
    struct volume *volume = argument;
    volume_lock(volume);
    while (!volume->stopping) {
        if (work_once(volume)) {
            volume_unlock(volume);
            sched_yield(); /* the lock is not fair, and clients come first */
            volume_lock(volume);
        } else if (!volume->stopping) {
            struct timespec deadline;
            clock_gettime(CLOCK_MONOTONIC, &deadline);
            deadline.tv_sec += TICK_SECONDS;
            if (pthread_cond_timedwait(&volume->work, &volume->mutex, &deadline) == ETIMEDOUT)
                workspaces_trim(&volume->workspaces);
        }
    }
    volume_unlock(volume);
    return NULL;
}

int volume_start(struct volume *volume)
{
    int error = 0;
    volume_lock(volume);
    if (!volume->worker_runs) {
        /* Signals are for the program's own threads. */
        sigset_t all;
        sigset_t before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        error = -pthread_create(&volume->worker, NULL, work, volume);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        volume->worker_runs = !error;
    }
    volume_unlock(volume);
    return error;
}

void worker_stop(struct volume *volume)
{
    volume_lock(volume);
    volume->stopping = true;
    pthread_cond_signal(&volume->work);
    volume_unlock(volume);
    if (volume->worker_runs)
        pthread_join(volume->worker, NULL);
    volume->worker_runs = false;
}
