/* SPDX-License-Identifier: BSD-3-Clause */
#include "io/combiner.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct combiner {
    struct io io;
    struct io *below;

    pthread_mutex_t lock;
    struct io_run held[COMBINER_PAGES]; /* a page each, in the order of their offsets */
    size_t count;
    uint8_t *pages;
    int sync_error;

    /* Every held page lies between these, so that most requests need not take the lock. */
    _Atomic uint64_t lowest, end;
};

static struct combiner *combiner_of(struct io *io)
{
    return (struct combiner *)io;
}

/* Pages that could not be written stay held: their writers have been told that all is well. */
static int drain(struct combiner *combiner)
{
    struct io *below = combiner->below;
    const int error =
        combiner->count ? below->ops->write(below, combiner->held, combiner->count) : 0;
    if (!error) {
        combiner->count = 0;
        combiner->end = 0;
    }
    return error;
}

static void hold(struct combiner *combiner, uint64_t offset, const uint8_t *page)
{
    struct io_run *held = combiner->held;
    size_t at = combiner->count;
    while (at > 0 && held[at - 1].offset >= offset)
        at--;
    if (at == combiner->count || held[at].offset != offset) {
        memmove(held + at + 1, held + at, (combiner->count - at) * sizeof *held);
        held[at] = (struct io_run){offset, IO_ALIGNMENT,
                                   combiner->pages + combiner->count++ * IO_ALIGNMENT};
    }
    memcpy(held[at].buffer, page, IO_ALIGNMENT);
    combiner->lowest = held[0].offset;
    combiner->end = held[combiner->count - 1].offset + IO_ALIGNMENT;
}

static bool may_meet_held(const struct combiner *combiner, const struct io_run *runs, size_t count)
{
    const uint64_t end = combiner->end, lowest = combiner->lowest;
    for (size_t i = 0; i < count; i++)
        if (runs[i].offset < end && runs[i].offset + runs[i].length > lowest)
            return true;
    return false;
}

enum held_exchange {
    ONLY_LOOK,
    COPY_FROM_HELD,
    COPY_TO_HELD,
};

/* Goes over the pages that are both held and in the runs. Returns whether there were any. */
static bool meet_held(struct combiner *combiner, const struct io_run *runs, size_t count,
                      enum held_exchange exchange)
{
    bool met = false;
    for (const struct io_run *run = runs; run < runs + count; run++) {
        for (size_t i = 0; i < combiner->count; i++) {
            const struct io_run *held = &combiner->held[i];
            if (held->offset < run->offset || held->offset - run->offset >= run->length)
                continue;
            uint8_t *theirs = (uint8_t *)run->buffer + (held->offset - run->offset);
            if (exchange == COPY_FROM_HELD)
                memcpy(theirs, held->buffer, IO_ALIGNMENT);
            else if (exchange == COPY_TO_HELD)
                memcpy(held->buffer, theirs, IO_ALIGNMENT);
            met = true;
        }
    }
    return met;
}

static int combiner_read(struct io *io, const struct io_run *runs, size_t count)
{
    struct combiner *combiner = combiner_of(io);
    struct io *below = combiner->below;
    if (!may_meet_held(combiner, runs, count))
        return below->ops->read(below, runs, count);

    pthread_mutex_lock(&combiner->lock);
    const bool met = meet_held(combiner, runs, count, ONLY_LOOK);
    const int error = met ? below->ops->read(below, runs, count) : 0;
    if (met && !error)
        meet_held(combiner, runs, count, COPY_FROM_HELD);
    pthread_mutex_unlock(&combiner->lock);
    return met ? error : below->ops->read(below, runs, count);
}

/* An older page that is still held must not undo this write when its turn comes. */
static int write_through(struct combiner *combiner, const struct io_run *runs, size_t count)
{
    if (may_meet_held(combiner, runs, count)) {
        pthread_mutex_lock(&combiner->lock);
        meet_held(combiner, runs, count, COPY_TO_HELD);
        pthread_mutex_unlock(&combiner->lock);
    }
    return combiner->below->ops->write(combiner->below, runs, count);
}

static int combiner_write(struct io *io, const struct io_run *runs, size_t count)
{
    struct combiner *combiner = combiner_of(io);
    size_t pages = 0;
    for (size_t i = 0; i < count; i++)
        pages += runs[i].length / IO_ALIGNMENT;
    if (pages > COMBINER_WRITE_PAGES_MAX)
        return write_through(combiner, runs, count);

    pthread_mutex_lock(&combiner->lock);
    const int error = combiner->count + pages > COMBINER_PAGES ? drain(combiner) : 0;
    for (size_t i = 0; !error && i < count; i++)
        for (size_t done = 0; done < runs[i].length; done += IO_ALIGNMENT)
            hold(combiner, runs[i].offset + done, (const uint8_t *)runs[i].buffer + done);
    pthread_mutex_unlock(&combiner->lock);
    return error;
}

static int combiner_sync(struct io *io)
{
    struct combiner *combiner = combiner_of(io);
    pthread_mutex_lock(&combiner->lock);
    const int error = combiner->sync_error ? combiner->sync_error : drain(combiner);
    if (!io_lacks_room(error))
        combiner->sync_error = error;
    pthread_mutex_unlock(&combiner->lock);
    return error ? error : combiner->below->ops->sync(combiner->below);
}

static int combiner_allocate(struct io *io, uint64_t offset, uint64_t length)
{
    struct io *below = combiner_of(io)->below;
    return below->ops->allocate(below, offset, length);
}

static int combiner_punch(struct io *io, uint64_t offset, uint64_t length)
{
    struct io *below = combiner_of(io)->below;
    return below->ops->punch(below, offset, length);
}

static int combiner_size(struct io *io, uint64_t *bytes)
{
    struct io *below = combiner_of(io)->below;
    return below->ops->size(below, bytes);
}

static uint64_t combiner_room(struct io *io)
{
    return io_room(combiner_of(io)->below);
}

/* What is still held was never synced, and is lost as it would be in a power cut. */
static void combiner_close(struct io *io)
{
    struct combiner *combiner = combiner_of(io);
    pthread_mutex_destroy(&combiner->lock);
    free(combiner->pages);
    free(combiner);
}

static const struct io_ops combiner_ops = {
    .read = combiner_read,
    .write = combiner_write,
    .sync = combiner_sync,
    .allocate = combiner_allocate,
    .punch = combiner_punch,
    .size = combiner_size,
    .room = combiner_room,
    .close = combiner_close,
};

struct io *io_combiner_new(struct io *below)
{
    struct combiner *combiner = malloc(sizeof *combiner);
    uint8_t *pages = aligned_alloc(IO_ALIGNMENT, (size_t)COMBINER_PAGES * IO_ALIGNMENT);
    if (!combiner || !pages) {
        free(combiner);
        free(pages);
        return NULL;
    }
    *combiner = (struct combiner){.io = *below, .below = below, .pages = pages};
    combiner->io.ops = &combiner_ops;
    pthread_mutex_init(&combiner->lock, NULL);
    return &combiner->io;
}
