/* SPDX-License-Identifier: BSD-3-Clause */
#include "io/ceph/rbd.h"

#include "io/ceph/rbd_lock.h"
#include "io/span.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* Growing holds writes up for a moment, and size that is not written costs nothing. */
#define GROWTH_STEP ((uint64_t)1 << 30)
#define BLOCKLISTED (-ESHUTDOWN) /* as Ceph puts it */

struct image {
    struct io io;
    struct io_file_options options;
    char name[RBD_NAME_BYTES];
    struct rbd_link link;
    struct rbd_tenure tenure;
    atomic_bool lost; /* to another holder, for good */

    pthread_mutex_t growth_lock;
    _Atomic uint64_t size;
};

static struct image *image_of(struct io *io)
{
    return (struct image *)io;
}

static int check_usable(const struct image *image, enum io_direction direction)
{
    if (direction == IO_WRITE && image->options.read_only)
        return -EROFS;
    return image->lost || !image->link.image ? -EIO : 0;
}

/* Both of these errors mean something else to the layers above. */
static int notice_loss(struct image *image, int error)
{
    if (error != BLOCKLISTED && error != -ESTALE)
        return error;
    if (!atomic_exchange(&image->lost, true) && image->options.taken_over)
        image->options.taken_over();
    return -EIO;
}

/* `submitted` is what the call that was given the completion returned. */
static ssize_t await(rbd_completion_t completion, int submitted)
{
    ssize_t result = submitted;
    if (submitted >= 0) {
        ceph.rbd_aio_wait_for_complete(completion);
        result = ceph.rbd_aio_get_return_value(completion);
    }
    ceph.rbd_aio_release(completion);
    return result;
}

/* All spans are in flight together, and none still is on return. */
static int transfer_batch(struct image *image, enum io_direction direction,
                          const struct io_batch *batch)
{
    rbd_completion_t completions[BATCH_SPANS];
    int submitted[BATCH_SPANS], error = 0;
    unsigned count = 0;
    for (; count < batch->count; count++) {
        const struct io_span *span = &batch->spans[count];
        error = ceph.rbd_aio_create_completion(NULL, NULL, &completions[count]);
        if (error)
            break;
        submitted[count] = (direction == IO_READ ? ceph.rbd_aio_readv : ceph.rbd_aio_writev)(
            image->link.image, span->vectors, span->count, span->offset, completions[count]);
    }
    for (unsigned i = 0; i < count; i++) {
        const ssize_t result = await(completions[i], submitted[i]);
        if (result < 0 && !error)
            error = (int)result;
    }
    return error;
}

static int transfer(struct image *image, enum io_direction direction, const struct io_run *runs,
                    size_t count)
{
    int error = 0;
    for (size_t done = 0; done < count && !error;) {
        struct io_batch batch;
        done += io_batch_gather(&batch, runs + done, count - done);
        error = transfer_batch(image, direction, &batch);
    }
    return error;
}

/* librbd cuts a request short at the end of the image and reports success, so we must look. */
static bool fits(const struct image *image, uint64_t offset, uint64_t length)
{
    const uint64_t size = image->size;
    return offset <= size && length <= size - offset;
}

static int image_read(struct io *io, const struct io_run *runs, size_t count)
{
    struct image *image = image_of(io);
    int error = check_usable(image, IO_READ);
    for (size_t i = 0; i < count && !error; i++)
        error = fits(image, runs[i].offset, runs[i].length) ? 0 : -EIO;
    if (!error)
        error = transfer(image, IO_READ, runs, count);
    if (!error && image->options.read_only)
        error = rbd_tenure_check(&image->tenure, &image->link);
    return notice_loss(image, error);
}

/* librbd calls this without asking whether there is one. */
static int no_progress(uint64_t done, uint64_t total, void *context)
{
    (void)done, (void)total, (void)context;
    return 0;
}

static int grow(struct image *image, uint64_t end)
{
    const uint64_t wanted = (end + GROWTH_STEP - 1) / GROWTH_STEP * GROWTH_STEP;
    uint64_t size;
    pthread_mutex_lock(&image->growth_lock);
    int error = ceph.rbd_get_size(image->link.image, &size);
    if (!error && size < wanted)
        error = ceph.rbd_resize2(image->link.image, size = wanted, false, no_progress, NULL);
    if (!error)
        image->size = size;
    pthread_mutex_unlock(&image->growth_lock);
    return error;
}

/* Ceph cannot set room aside. In a full pool, writes wait until there is room again. */
static int image_allocate(struct io *io, uint64_t offset, uint64_t length)
{
    struct image *image = image_of(io);
    int error = check_usable(image, IO_WRITE);
    if (error || length == 0 || fits(image, offset, length))
        return error;
    if (offset > INT64_MAX || length > INT64_MAX - offset)
        return -EFBIG;
    return notice_loss(image, grow(image, offset + length));
}

static int image_write(struct io *io, const struct io_run *runs, size_t count)
{
    struct image *image = image_of(io);
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = image_allocate(io, runs[i].offset, runs[i].length);
    return error ? error : notice_loss(image, transfer(image, IO_WRITE, runs, count));
}

/* There is no cache: a write returns only when Ceph has committed it. */
static int image_sync(struct io *io)
{
    return check_usable(image_of(io), IO_READ);
}

static int image_punch(struct io *io, uint64_t offset, uint64_t length)
{
    struct image *image = image_of(io);
    rbd_completion_t completion;
    int error = check_usable(image, IO_WRITE);
    if (error || length == 0 || !fits(image, offset, length))
        return error;
    error = ceph.rbd_aio_create_completion(NULL, NULL, &completion);
    if (error)
        return error;
    const ssize_t result =
        await(completion, ceph.rbd_aio_discard(image->link.image, offset, length, completion));
    return result < 0 ? notice_loss(image, (int)result) : 0;
}

static int image_size(struct io *io, uint64_t *bytes)
{
    *bytes = image_of(io)->size;
    return 0;
}

static void image_close(struct io *io)
{
    struct image *image = image_of(io);
    rbd_link_close(&image->link);
    rbd_tenure_end(&image->tenure);
    pthread_mutex_destroy(&image->growth_lock);
    free(image);
}

static const struct io_ops image_ops = {
    .read = image_read,
    .write = image_write,
    .sync = image_sync,
    .allocate = image_allocate,
    .punch = image_punch,
    .size = image_size,
    .close = image_close,
};

static int open_link(struct image *image, const char *name, bool create)
{
    const struct rbd_link_options options = {
        .writable = !image->options.read_only, .create = create, .for_data = true};
    return rbd_link_open(&image->link, name, options);
}

int io_rbd_open(const char *name, const struct io_file_options *options, struct io **io,
                struct io_rbd_holder *holder)
{
    struct image *image = malloc(sizeof *image);
    if (!image)
        return -ENOMEM;
    *image = (struct image){.io.ops = &image_ops, .options = *options};
    (void)snprintf(image->name, sizeof image->name, "%s", name);
    pthread_mutex_init(&image->growth_lock, NULL);

    uint64_t size = 0;
    int error = rbd_tenure_begin(&image->tenure);
    if (!error)
        error = open_link(image, name, options->create);
    if (!error)
        error = (options->read_only ? rbd_tenure_read : rbd_tenure_write)(&image->tenure,
                                                                          &image->link, holder);
    if (!error)
        error = ceph.rbd_get_size(image->link.image, &size);
    if (error) {
        image_close(&image->io);
        return error;
    }
    image->size = size;
    *io = &image->io;
    return 0;
}

uint64_t io_rbd_token(struct io *io)
{
    return image_of(io)->tenure.token;
}

void io_rbd_let_go(struct io *io)
{
    rbd_link_close(&image_of(io)->link);
}

int io_rbd_empty(struct io *io)
{
    struct image *image = image_of(io);
    image->size = 0;
    return ceph.rbd_resize2(image->link.image, 0, true, no_progress, NULL);
}

int io_rbd_suspend(struct io *io)
{
    struct image *image = image_of(io);
    int error = check_usable(image, IO_READ);
    if (!error && !image->options.read_only)
        error = rbd_tenure_reserve(&image->tenure, &image->link);
    if (!error)
        rbd_link_close(&image->link);
    return error;
}

int io_rbd_resume(struct io *io)
{
    struct image *image = image_of(io);
    int error = open_link(image, image->name, false);
    if (!error)
        error = rbd_tenure_check(&image->tenure, &image->link);
    if (!error && !image->options.read_only)
        error = rbd_tenure_renew(&image->tenure, &image->link);
    if (error)
        rbd_link_close(&image->link);
    return error;
}
