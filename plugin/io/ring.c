/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A ring is empty between calls, so it needs no lock and can be closed at any other time. A thread
 * that is refused a ring does not ask again; other threads do, since a lack of locked memory or of
 * descriptors passes.
 */
#include "io/ring.h"

#include <errno.h>
#include <liburing.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct thread_ring {
    bool usable;
    struct io_uring ring;
};

static pthread_once_t set_up_once = PTHREAD_ONCE_INIT;
static pthread_key_t ring_key;
static int set_up_error;

/*
 * A new ring may get the addresses of one that another thread closed. liburing maps them with
 * system calls of its own, so ThreadSanitizer learns of that order only through this counter.
 */
static atomic_uint rings_closed;

static void report_refusal(io_ring_notice *notice, int error)
{
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    if (!notice || atomic_flag_test_and_set(&reported))
        return;
    char message[160];
    (void)snprintf(message, sizeof message,
                   "io_uring is not available (%s): using plain system calls instead",
                   strerrordesc_np(-error));
    notice(message);
}

static void retire(struct thread_ring *own)
{
    if (own->usable) {
        atomic_fetch_add(&rings_closed, 1);
        io_uring_queue_exit(&own->ring);
    }
    own->usable = false;
}

static void destroy(void *own)
{
    retire(own);
    free(own);
}

/* A ring's memory is shared with the parent, which would see the child's requests as its own. */
static void forget_after_fork(void)
{
    struct thread_ring *own = pthread_getspecific(ring_key);
    if (own) {
        (void)pthread_setspecific(ring_key, NULL);
        destroy(own);
    }
}

static void set_up(void)
{
    set_up_error = -pthread_key_create(&ring_key, destroy);
    if (!set_up_error)
        set_up_error = -pthread_atfork(NULL, NULL, forget_after_fork);
}

static struct thread_ring *create(io_ring_notice *notice)
{
    struct thread_ring *own = calloc(1, sizeof *own);
    if (!own || pthread_setspecific(ring_key, own) != 0) {
        free(own);
        return NULL;
    }
    int error = io_uring_queue_init(BATCH_SPANS, &own->ring, 0);
    (void)atomic_load(&rings_closed);
    own->usable = !error;
    if (error)
        report_refusal(notice, error);
    return own;
}

static struct thread_ring *usable_ring(io_ring_notice *notice)
{
    pthread_once(&set_up_once, set_up);
    if (set_up_error) {
        report_refusal(notice, set_up_error);
        return NULL;
    }
    struct thread_ring *own = pthread_getspecific(ring_key);
    if (!own)
        own = create(notice);
    return own && own->usable ? own : NULL;
}

void io_ring_probe(io_ring_notice *notice)
{
    (void)usable_ring(notice);
}

static void queue(struct io_uring *ring, struct io_span *span, int fd, enum io_direction direction)
{
    struct io_uring_sqe *entry = io_uring_get_sqe(ring);
    if (direction == IO_READ)
        io_uring_prep_readv(entry, fd, span->vectors, (unsigned)span->count, span->offset);
    else
        io_uring_prep_writev(entry, fd, span->vectors, (unsigned)span->count, span->offset);
    io_uring_sqe_set_data(entry, span);
}

/* Results that speak of the ring and not of the disk, so that a plain call may yet succeed. */
static bool is_worth_retrying(int result)
{
    return result == -EAGAIN || result == -EINTR || result == -ECANCELED || result == -ENOMEM ||
           result == -EOPNOTSUPP || result == -EINVAL;
}

/* Takes the completions that are ready, keeps the first error, and returns how many it took. */
static unsigned collect(struct io_uring *ring, int *error)
{
    struct io_uring_cqe *completion;
    unsigned taken = 0;
    for (; io_uring_peek_cqe(ring, &completion) == 0; taken++) {
        if (completion->res >= 0)
            io_span_advance(io_uring_cqe_get_data(completion), (size_t)completion->res);
        else if (!*error && !is_worth_retrying(completion->res))
            *error = completion->res;
        io_uring_cqe_seen(ring, completion);
    }
    return taken;
}

/* The kernel still writes to the buffers of requests that it took, so wait for those first. */
static void abandon(struct thread_ring *own, unsigned outstanding, int *error)
{
    outstanding -= io_uring_sq_ready(&own->ring);
    while ((outstanding -= collect(&own->ring, error)) > 0)
        usleep(1000);
    retire(own);
}

int io_ring_transfer(struct io_batch *batch, int fd, enum io_direction direction,
                     io_ring_notice *notice)
{
    struct thread_ring *own = usable_ring(notice);
    if (!own)
        return 0;
    for (unsigned i = 0; i < batch->count; i++)
        queue(&own->ring, &batch->spans[i], fd, direction);

    int error = 0;
    for (unsigned outstanding = batch->count; outstanding > 0;) {
        int result = io_uring_submit_and_wait(&own->ring, outstanding);
        if (result < 0 && result != -EINTR) {
            report_refusal(notice, result);
            abandon(own, outstanding, &error);
            break;
        }
        outstanding -= collect(&own->ring, &error);
    }
    return error;
}
