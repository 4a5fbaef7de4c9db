/* SPDX-License-Identifier: BSD-3-Clause */
/* A block device as backing store. */
#include "tests/io/fixture.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEVICE_BYTES (2 * ROUND_TRIP_BYTES)
#define RUN_PAGES ((size_t)128)

static char device[32];
static _Alignas(PAGE) char pages[2][PAGE];

/* The device goes away with this process. Others may race for the free one, so it tries again. */
static bool make_loop_device(const char *path)
{
    int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    int backing = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    tap_require(backing >= 0 && ftruncate(backing, DEVICE_BYTES) == 0);
    struct loop_config config = {.fd = (unsigned)backing,
                                 .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
    for (int attempt = 0; control >= 0 && attempt < 20; attempt++) {
        (void)snprintf(device, sizeof device, "/dev/loop%d", ioctl(control, LOOP_CTL_GET_FREE));
        int loop = open(device, O_RDWR | O_CLOEXEC);
        if (loop >= 0 && ioctl(loop, LOOP_CONFIGURE, &config) == 0)
            return true;
        if (loop >= 0)
            close(loop);
    }
    return false;
}

static void test_transfers(const char *backing, bool direct)
{
    const char *mode = direct ? "direct" : "cached";
    struct io *io = fixture_open(device, (struct io_file_options){.direct = direct});
    tap_ok(fixture_round_trip(io, 0, direct) && io->ops->sync(io) == 0, "%s: runs round-trip",
           mode);
    struct io_run runs[] = {{0, PAGE, pages[0]}, {DEVICE_BYTES, PAGE, pages[1]}};
    tap_is(io->ops->read(io, runs, 2), -EIO, "%s: reading past the end fails", mode);
    tap_is(io->ops->write(io, runs, 2), -ENOSPC, "%s: writing past the end fails", mode);

    struct stat before, after;
    tap_ok(io->ops->sync(io) == 0 && stat(backing, &before) == 0 &&
               io->ops->punch(io, 0, DEVICE_BYTES) == 0 && stat(backing, &after) == 0 &&
               after.st_blocks < before.st_blocks / 2,
           "%s: punching discards", mode);
    io->ops->close(io);
}

static void test_size_and_claim(void)
{
    const struct io_file_options writing = {.create = true};
    struct io *io = fixture_open(device, writing);
    uint64_t size = 0;
    tap_ok(io->fixed_size && io->ops->size(io, &size) == 0 && size == DEVICE_BYTES,
           "it has the device's size");
    tap_is(io->ops->allocate(io, 0, size), 0, "all of it can be allocated");
    tap_is(io->ops->allocate(io, size - PAGE, 2 * PAGE), -ENOSPC, "and no more");
    tap_is(fixture_try_open(device, writing), -EWOULDBLOCK, "a second writer finds it locked");
    tap_ok(open(device, O_RDONLY | O_EXCL) < 0 && errno == EBUSY, "mkfs and mount are kept out");
    io->ops->close(io);

    int claim = open(device, O_RDONLY | O_EXCL);
    tap_require(claim >= 0);
    tap_is(fixture_try_open(device, writing), -EBUSY, "a device that is in use is refused");
    close(claim);
}

static atomic_bool finished;

/* The kernel reads ahead of these, into what is being written. */
static void *read_in_order(void *io)
{
    _Alignas(PAGE) char page[PAGE];
    while (!finished)
        for (size_t i = 0; i < 2 * RUN_PAGES; i++)
            (void)io_read(io, i * PAGE, page, PAGE);
    return NULL;
}

static void test_bypass(void)
{
    static _Alignas(PAGE) char data[RUN_PAGES * PAGE];
    const struct io_run runs[] = {{0, sizeof data, data}, {2 * sizeof data, sizeof data, data}};
    struct io *io = fixture_open(device, (struct io_file_options){0});
    io_note_cache_above(io, true);
    pthread_t reader;
    tap_require(pthread_create(&reader, NULL, read_in_order, io) == 0);
    unsigned stale = 0;
    for (char round = 1; round < 127; round++) {
        memset(data, round, sizeof data);
        tap_require(io->ops->write(io, runs, 2) == 0);
        for (size_t i = 0; i < RUN_PAGES; i += 8)
            stale += io_read(io, i * PAGE, pages[0], PAGE) != 0 || pages[0][0] != round;
    }
    finished = true;
    pthread_join(reader, NULL);
    tap_is(stale, 0, "a write past the cache leaves nothing stale in it");
    io->ops->close(io);
}

int main(void)
{
    const char *backing = tap_scratch("backing");
    if (!make_loop_device(backing)) {
        tap_skip("block devices", "loop devices need root");
        return tap_done();
    }
    test_transfers(backing, false);
    test_transfers(backing, true);
    test_size_and_claim();
    test_bypass();
    return tap_done();
}
