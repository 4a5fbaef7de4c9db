/* SPDX-License-Identifier: BSD-3-Clause */
#include "stream/write_behind.h"

#define SYNC_AFTER_BYTES ((uint64_t)16 << 20)

static void *keep_syncing(void *context)
{
    struct write_behind *behind = context;
    pthread_mutex_lock(&behind->lock);
    while (!behind->stopping) {
        if (behind->waiting_bytes < SYNC_AFTER_BYTES) {
            pthread_cond_wait(&behind->wake, &behind->lock);
            continue;
        }
        behind->waiting_bytes = 0;
        pthread_mutex_unlock(&behind->lock);
        /* A failure is not lost: every later sync fails too, the store's among them. */
        (void)behind->io->ops->sync(behind->io);
        pthread_mutex_lock(&behind->lock);
    }
    pthread_mutex_unlock(&behind->lock);
    return NULL;
}

void write_behind_start(struct write_behind *behind, struct io *io)
{
    *behind = (struct write_behind){
        .io = io, .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    behind->running = pthread_create(&behind->thread, NULL, keep_syncing, behind) == 0;
}

void write_behind_add(struct write_behind *behind, uint64_t bytes)
{
    pthread_mutex_lock(&behind->lock);
    behind->waiting_bytes += bytes;
    if (behind->waiting_bytes >= SYNC_AFTER_BYTES)
        pthread_cond_signal(&behind->wake);
    pthread_mutex_unlock(&behind->lock);
}

void write_behind_stop(struct write_behind *behind)
{
    pthread_mutex_lock(&behind->lock);
    behind->stopping = true;
    pthread_cond_signal(&behind->wake);
    pthread_mutex_unlock(&behind->lock);
    if (behind->running)
        pthread_join(behind->thread, NULL);
}
