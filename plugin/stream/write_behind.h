/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps the disk busy while a stream arrives. Left alone, the page cache would take gigabytes and
 * write them only at the final sync, after the link has fallen idle.
 */
#ifndef REDOUBT_STREAM_WRITE_BEHIND_H
#define REDOUBT_STREAM_WRITE_BEHIND_H

#include "io/io.h"

#include <pthread.h>

/* Its fields are private. */
struct write_behind {
    struct io *io;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    uint64_t waiting_bytes;
    bool running, stopping;
};

/* It only saves time, so where no thread can be started it does nothing. */
void write_behind_start(struct write_behind *behind, struct io *io);
void write_behind_add(struct write_behind *behind, uint64_t bytes);
void write_behind_stop(struct write_behind *behind);

#endif
