/* SPDX-License-Identifier: BSD-3-Clause */
/* A file as backing store, while the kernel cooperates. */
#include "io/span.h"
#include "tests/io/fixture.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define THREADS 4
#define LARGE_PAGES ((size_t)64)

static const struct io_file_options creating = {.create = true};
static const struct io_file_options writing = {0};
static const struct io_file_options reading = {.read_only = true};

static _Alignas(PAGE) char pages[3][PAGE];
static struct io *shared;

static void test_opening(void)
{
    const char *path = tap_scratch("new"), *fifo = tap_scratch("fifo");
    tap_is(fixture_try_open(path, writing), -ENOENT, "an absent file is not made unasked");
    struct io *io = fixture_open(path, creating);
    struct stat status;
    tap_ok(stat(path, &status) == 0 && (status.st_mode & 0777) == 0600, "a new file is private");
    tap_require(io_write(io, 0, pages[0], PAGE) == 0);
    tap_is(fixture_try_open(path, writing), -EWOULDBLOCK, "a writer keeps out a writer");
    tap_is(fixture_try_open(path, reading), -EWOULDBLOCK, "a writer keeps out a reader");
    io->ops->close(io);
    tap_ok(fixture_try_open(path, creating) == 0 && stat(path, &status) == 0 &&
               status.st_size == PAGE,
           "closing unlocks, and creating does not truncate");

    io = fixture_open(path, reading);
    tap_is(fixture_try_open(path, reading), 0, "readers share");
    tap_is(fixture_try_open(path, writing), -EWOULDBLOCK, "a reader keeps out a writer");
    tap_ok(io_write(io, 0, pages[0], PAGE) == -EROFS && io->ops->allocate(io, 0, PAGE) == -EROFS &&
               io->ops->punch(io, 0, PAGE) == -EROFS,
           "a reader changes nothing");
    io->ops->close(io);

    tap_require(mkfifo(fifo, 0600) == 0);
    tap_is(fixture_try_open(fifo, reading), -ENOTBLK, "a FIFO is refused without waiting");
    tap_is(fixture_try_open(tap_scratch("."), writing), -ENOTBLK, "a directory is refused");
    tap_is(fixture_try_open("/dev/null", writing), -ENOTBLK, "a character device is refused");
}

static void test_transfers(const char *name, enum io_engine engine, bool direct)
{
    const char *path = tap_scratch(name);
    struct io_file_options options = {.create = true, .engine = engine, .direct = direct};
    if (fixture_try_open(path, options) == -EOPNOTSUPP) {
        tap_skip(name, "the scratch filesystem has no O_DIRECT");
        return;
    }
    struct io *io = fixture_open(path, options);
    tap_ok(fixture_round_trip(io, 0, 1) && io->ops->sync(io) == 0, "%s: runs round-trip", name);
    tap_ok(fixture_round_trip(io, (uint64_t)5 << 30, 2), "%s: also beyond 4 GiB", name);

    tap_require(truncate(path, 3 * PAGE) == 0);
    struct io_run runs[] = {{0, PAGE, pages[0]}, {2 * PAGE, 2 * PAGE, pages[1]}};
    tap_is(io->ops->read(io, runs, 2), -EIO, "%s: a run that crosses the end fails", name);
    tap_require(truncate(path, 3 * PAGE + 100) == 0);
    tap_is(io->ops->read(io, runs, 2), -EIO, "%s: also in a partial last page", name);
    tap_is(io_read(io, 8 * PAGE, pages[0], PAGE), -EIO, "%s: as does one past the end", name);
    io->ops->close(io);
}

static void test_resuming(void)
{
    const char *path = tap_scratch("short");
    FILE *file = fopen(path, "w+e");
    tap_require(file);
    memset(pages[0], 'a', PAGE);
    memset(pages[1], 'b', PAGE);
    pages[1][100] = 'c';

    struct io_batch batch;
    struct io_run runs[] = {{0, PAGE, pages[0]}, {PAGE, PAGE, pages[1]}};
    tap_ok(io_batch_gather(&batch, runs, 2) == 2 && batch.count == 1, "adjacent runs are joined");
    io_span_advance(&batch.spans[0], PAGE + 100);
    char seen[4] = "";
    tap_ok(io_batch_finish(&batch, fileno(file), IO_WRITE) == 0 &&
               pread(fileno(file), seen, 3, PAGE + 99) == 3 && memcmp(seen, "\0cb", 3) == 0,
           "a short write resumes at the byte where it stopped");
    fclose(file);
}

static uint64_t bytes_held(const char *path)
{
    struct stat status;
    tap_require(stat(path, &status) == 0);
    return (uint64_t)status.st_blocks * 512;
}

static void test_space(void)
{
    const char *path = tap_scratch("space");
    struct io *io = fixture_open(path, creating);
    uint64_t size = 0;
    memset(pages[0], 'x', PAGE);
    tap_require(io_write(io, 0, pages[0], PAGE) == 0);
    tap_ok(io->ops->allocate(io, 0, 1024 * PAGE) == 0 && io->ops->size(io, &size) == 0 &&
               size == 1024 * PAGE && bytes_held(path) >= size,
           "allocating grows the file and claims its space");
    tap_ok(io->ops->punch(io, PAGE, 1023 * PAGE) == 0 && bytes_held(path) < 512 * PAGE &&
               io->ops->size(io, &size) == 0 && size == 1024 * PAGE,
           "punching gives space back and keeps the size");
    tap_ok(io_read(io, 0, pages[1], PAGE) == 0 && memcmp(pages[0], pages[1], PAGE) == 0,
           "neither touches other data");
    io->ops->close(io);
}

static void *round_trip_and_sync(void *number)
{
    unsigned seed = *(unsigned *)number;
    bool passed = fixture_round_trip(shared, seed * ROUND_TRIP_BYTES, seed);
    return passed && shared->ops->sync(shared) == 0 ? number : NULL;
}

static int use_after_fork(void)
{
    return fixture_count_rings() != 0 || !fixture_round_trip(shared, 0, 77);
}

static unsigned count_passing_threads(void *(*body)(void *number))
{
    pthread_t threads[THREADS];
    unsigned numbers[THREADS], passed = 0;
    for (unsigned i = 0; i < THREADS; i++) {
        numbers[i] = i;
        tap_require(pthread_create(&threads[i], NULL, body, &numbers[i]) == 0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        void *result;
        tap_require(pthread_join(threads[i], &result) == 0);
        passed += result != NULL;
    }
    return passed;
}

static void test_threads_and_forks(void)
{
    shared = fixture_open(tap_scratch("shared"), creating);
    int rings = fixture_count_rings();
    tap_is(count_passing_threads(round_trip_and_sync), THREADS,
           "threads read, write and sync at once");
    tap_is(fixture_count_rings(), rings, "their rings end with them");
    tap_is(fixture_in_child(use_after_fork), 0, "a child drops the inherited ring and goes on");
    tap_ok(fixture_round_trip(shared, 0, 78), "the parent's ring is unharmed");
    tap_is(fixture_try_open(tap_scratch("shared"), writing), -EWOULDBLOCK, "as is its lock");
    shared->ops->close(shared);
}

/* Rewrites its own stretch, through the cache and past it in turn, next to the other threads'. */
static void *mix_transfers(void *number)
{
    const uint64_t start = *(unsigned *)number * (LARGE_PAGES + 1) * PAGE;
    char *large = aligned_alloc(PAGE, LARGE_PAGES * PAGE);
    _Alignas(PAGE) char page[PAGE];
    bool passed = large;
    for (int round = 1; round < 100 && passed; round++) {
        memset(large, round, LARGE_PAGES * PAGE);
        passed = io_write(shared, start, large, LARGE_PAGES * PAGE) == 0 &&
                 io_read(shared, start, page, PAGE) == 0 && page[0] == round;
        memset(page, -round, PAGE);
        passed = passed && io_write(shared, start + PAGE, page, PAGE) == 0 &&
                 io_read(shared, start, large, LARGE_PAGES * PAGE) == 0 && large[0] == round &&
                 large[PAGE] == (char)-round &&
                 io_write(shared, start + LARGE_PAGES * PAGE, page, PAGE) == 0;
    }
    free(large);
    return passed ? number : NULL;
}

static void test_bypass(void)
{
    shared = fixture_open(tap_scratch("bypass"), creating);
    io_note_cache_above(shared, true);
    tap_is(count_passing_threads(mix_transfers), THREADS,
           "what goes past the cache and what goes through it see each other");
    tap_is(shared->ops->sync(shared), 0, "and the kernel has not lost track of either");
    shared->ops->close(shared);
}

int main(void)
{
    test_opening();
    test_transfers("io_uring", IO_ENGINE_URING, false);
    test_transfers("io_uring, direct", IO_ENGINE_URING, true);
    test_transfers("system calls", IO_ENGINE_SYSCALLS, false);
    test_transfers("system calls, direct", IO_ENGINE_SYSCALLS, true);
    test_resuming();
    test_space();
    test_threads_and_forks();
    test_bypass();
    return tap_done();
}
