/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs that follow each other on disk, gathered so that one kernel request moves them all. */
#ifndef REDOUBT_IO_SPAN_H
#define REDOUBT_IO_SPAN_H

#include "io/io.h"

#include <sys/uio.h>

#define BATCH_SPANS 64
#define BATCH_VECTORS 256

enum io_direction {
    IO_READ,
    IO_WRITE,
};

/* What is still to be moved: finished when `count` is 0. */
struct io_span {
    uint64_t offset;
    struct iovec *vectors;
    int count;
};

struct io_batch {
    unsigned count;
    struct io_span spans[BATCH_SPANS];
    struct iovec vectors[BATCH_VECTORS];
};

/* Fills the batch from the first runs, and returns how many of them it took. */
size_t io_batch_gather(struct io_batch *batch, const struct io_run *runs, size_t count);

/* Drops from the front of a span the bytes that have been moved. */
void io_span_advance(struct io_span *span, size_t bytes);

/* Moves whatever is left of a batch with plain system calls. */
int io_batch_finish(struct io_batch *batch, int fd, enum io_direction direction);

#endif
