/* SPDX-License-Identifier: BSD-3-Clause */
/* An image as backing store. image.py runs this, with the name of a new one in its own cluster. */
#include "io/ceph/rbd.h"
#include "tests/io/fixture.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#define THREADS 4
#define GIB ((uint64_t)1 << 30)

static const char *name;
static struct io *io;
static _Alignas(PAGE) char written[PAGE], found[PAGE];
static int losses;

static void count_loss(void)
{
    losses++;
}

static int try_open(struct io_file_options options, struct io **opened)
{
    struct io_rbd_holder holder;
    return io_rbd_open(name, &options, opened, &holder);
}

/* Each thread crosses the end of a GiB, so the image grows while the others write. */
static void *round_trip(void *context)
{
    unsigned *number = context;
    const uint64_t base = (*number + 1) * GIB - ROUND_TRIP_BYTES / 2;
    return fixture_round_trip(io, base, *number) ? context : NULL;
}

static void test_growth(void)
{
    pthread_t threads[THREADS];
    unsigned numbers[THREADS], passed = 0;
    for (unsigned i = 0; i < THREADS; i++) {
        numbers[i] = i;
        tap_require(pthread_create(&threads[i], NULL, round_trip, &numbers[i]) == 0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        passed += result != NULL;
    }
    tap_is(passed, THREADS, "threads write and read scattered runs while the image grows");

    uint64_t size;
    tap_require(io->ops->size(io, &size) == 0);
    _Alignas(PAGE) char two[2 * PAGE];
    tap_is(io_read(io, size - PAGE, two, sizeof two), -EIO, "a read across the end fails");
}

static void test_punching(void)
{
    const uint64_t length = 16 << 20;
    memset(written, 'p', PAGE);
    tap_require(io_write(io, 0, written, PAGE) == 0 &&
                io_write(io, length / 2, written, PAGE) == 0 &&
                io_write(io, length, written, PAGE) == 0);
    tap_ok(io->ops->punch(io, PAGE, length - PAGE) == 0 &&
               io_read(io, length / 2, found, PAGE) == 0 && found[0] == 0,
           "punching gives room back");
    tap_ok(io_read(io, 0, found, PAGE) == 0 && memcmp(found, written, PAGE) == 0 &&
               io_read(io, length, found, PAGE) == 0 && memcmp(found, written, PAGE) == 0,
           "and spares the pages on either side");
}

static void test_suspension(void)
{
    struct io *other;
    struct io_rbd_holder previous;
    tap_is(try_open((struct io_file_options){.read_only = true}, &other), -EWOULDBLOCK,
           "a writer keeps out a reader");
    tap_require(io_rbd_suspend(io) == 0);
    tap_is(try_open((struct io_file_options){0}, &other), -EWOULDBLOCK,
           "and a writer, even while it is suspended");
    tap_ok(io_rbd_resume(io) == 0 && io_write(io, 0, written, PAGE) == 0, "it resumes");
    tap_require(io_rbd_suspend(io) == 0 && io_rbd_take_over(name, &previous) == 0);
    tap_is(io_rbd_resume(io), -ESTALE, "but not after a takeover");
    tap_is(io_write(io, 0, written, PAGE), -EIO, "and then it writes nothing");
    io->ops->close(io);
}

static void test_fencing(void)
{
    struct io_rbd_holder previous;
    struct io *successor;
    tap_require(try_open((struct io_file_options){.taken_over = count_loss}, &io) == 0 &&
                io->ops->sync(io) == 0 && io_rbd_take_over(name, &previous) == 0 &&
                try_open((struct io_file_options){0}, &successor) == 0);
    memset(written, 'f', PAGE);
    tap_is(io_write(io, 0, written, PAGE), -EIO,
           "a fenced writer's write fails, not just its sync");
    tap_ok(io->ops->sync(io) == -EIO && io_read(io, 0, found, PAGE) == -EIO,
           "and so does all that follows");
    tap_is(losses, 1, "it is told once");
    io->ops->close(io);
    tap_ok(io_read(successor, 0, found, PAGE) == 0 && found[0] == 'p', "its write never lands");
    successor->ops->close(successor);
}

int main(int argc, char **argv)
{
    tap_require(argc == 2);
    name = argv[1];
    tap_require(try_open((struct io_file_options){.create = true}, &io) == 0);
    test_growth();
    test_punching();
    test_suspension();
    test_fencing();
    return tap_done();
}
