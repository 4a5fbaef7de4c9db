/* SPDX-License-Identifier: BSD-3-Clause */
/* io_uring, with one ring per thread, made on first use and gone when the thread ends. */
#ifndef REDOUBT_IO_RING_H
#define REDOUBT_IO_RING_H

#include "io/span.h"

/* Told once per process that io_uring was refused. May be NULL. */
typedef void io_ring_notice(const char *message);

/* Finds out now, not at the first large request, whether the kernel grants rings. */
void io_ring_probe(io_ring_notice *notice);

/*
 * Has all spans of a batch in flight at once, and returns when none is. Success does not mean
 * that the batch is finished: io_batch_finish moves what the ring cut short or would not take.
 */
int io_ring_transfer(struct io_batch *batch, int fd, enum io_direction direction,
                     io_ring_notice *notice);

#endif
