/* SPDX-License-Identifier: BSD-3-Clause */
#include "io/span.h"

#include <errno.h>
#include <unistd.h>

size_t io_batch_gather(struct io_batch *batch, const struct io_run *runs, size_t count)
{
    struct io_span *span = NULL;
    uint64_t span_end = 0;
    size_t taken = 0, vectors = 0;

    batch->count = 0;
    for (; taken < count && vectors < BATCH_VECTORS; taken++) {
        const struct io_run *run = &runs[taken];
        if (run->length == 0)
            continue;
        if (!span || run->offset != span_end) {
            if (batch->count == BATCH_SPANS)
                break;
            span = &batch->spans[batch->count++];
            *span = (struct io_span){run->offset, &batch->vectors[vectors], 0};
        }
        batch->vectors[vectors++] = (struct iovec){run->buffer, run->length};
        span->count++;
        span_end = run->offset + run->length;
    }
    return taken;
}

void io_span_advance(struct io_span *span, size_t bytes)
{
    span->offset += bytes;
    while (span->count > 0 && bytes >= span->vectors->iov_len) {
        bytes -= span->vectors->iov_len;
        span->vectors++;
        span->count--;
    }
    if (span->count > 0) {
        span->vectors->iov_base = (char *)span->vectors->iov_base + bytes;
        span->vectors->iov_len -= bytes;
    }
}

static int finish_span(struct io_span *span, int fd, enum io_direction direction)
{
    while (span->count > 0) {
        ssize_t moved = direction == IO_READ
                            ? preadv(fd, span->vectors, span->count, (off_t)span->offset)
                            : pwritev(fd, span->vectors, span->count, (off_t)span->offset);
        if (moved > 0)
            io_span_advance(span, (size_t)moved);
        else if (moved == 0)
            return -EIO;
        else if (errno == ENOMEM) /* which the store would take for a bad disk */
            usleep(10000);
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

int io_batch_finish(struct io_batch *batch, int fd, enum io_direction direction)
{
    int error = 0;
    for (unsigned i = 0; i < batch->count && !error; i++)
        error = finish_span(&batch->spans[i], fd, direction);
    return error;
}
