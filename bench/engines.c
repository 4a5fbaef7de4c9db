/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: engines SCRATCH-FILE
 * Times io_uring against plain system calls for each shape of request, which is the evidence for
 * the choice that plugin/io/file.c makes between them.
 */
#include "io/ring.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FILE_PAGES 32768
#define MOST_RUNS 32
#define TRIAL_SECONDS 0.1
#define ROUNDS 5

enum caching {
    CACHED,
    EVICTED,
    DIRECT,
};

struct shape {
    enum caching caching;
    enum io_direction direction;
    size_t runs;
};

static _Alignas(IO_ALIGNMENT) char pages[MOST_RUNS][IO_ALIGNMENT];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void refused(const char *message)
{
    errx(1, "%s", message);
}

/* A page at a time, as scattered writes leave a volume's cache. */
static void fill(int fd)
{
    for (off_t page = 0; page < FILE_PAGES; page++)
        if (pwrite(fd, pages[0], IO_ALIGNMENT, page * IO_ALIGNMENT) != IO_ALIGNMENT)
            err(1, "cannot fill the scratch file");
    if (fdatasync(fd) < 0)
        err(1, "cannot sync the scratch file");
}

static void request(int fd, const struct shape *shape, bool ring)
{
    struct io_run runs[MOST_RUNS];
    for (size_t i = 0; i < shape->runs; i++)
        runs[i] = (struct io_run){random() % FILE_PAGES * IO_ALIGNMENT, IO_ALIGNMENT, pages[i]};
    struct io_batch batch;
    io_batch_gather(&batch, runs, shape->runs);
    if ((ring && io_ring_transfer(&batch, fd, shape->direction, refused) < 0) ||
        io_batch_finish(&batch, fd, shape->direction) < 0)
        errx(1, "a transfer failed");
}

static double microseconds_per_request(int fd, const struct shape *shape, bool ring)
{
    if (shape->caching == EVICTED)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    unsigned requests = 0;
    double start = now(), elapsed;
    do {
        request(fd, shape, ring);
        requests++;
    } while ((elapsed = now() - start) < TRIAL_SECONDS);
    return elapsed * 1e6 / requests;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void compare(int fd, struct shape shape)
{
    static const char *const caching[] = {"cached", "not cached", "O_DIRECT"};
    if (fdatasync(fd) < 0 || fcntl(fd, F_SETFL, shape.caching == DIRECT ? O_DIRECT : 0) < 0)
        err(1, "cannot switch to %s", caching[shape.caching]);

    double times[2][ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        for (int ring = 0; ring < 2; ring++)
            times[ring][round] = microseconds_per_request(fd, &shape, ring);
    for (int ring = 0; ring < 2; ring++)
        qsort(times[ring], ROUNDS, sizeof(double), ascending);
    printf("| %-5s | %-10s | %4zu | %9.1f | %12.1f |\n",
           shape.direction == IO_READ ? "read" : "write", caching[shape.caching], shape.runs,
           times[false][ROUNDS / 2], times[true][ROUNDS / 2]);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: engines SCRATCH-FILE");
    int fd = open(argv[1], O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || unlink(argv[1]) < 0)
        err(1, "%s", argv[1]);
    memset(pages, 'x', sizeof pages);
    fill(fd);

    puts("| Kind  | Pages      | Runs | Plain, us | io_uring, us |");
    puts("| ----- | ---------- | ---- | --------- | ------------ |");
    for (enum caching caching = CACHED; caching <= DIRECT; caching++) {
        for (enum io_direction direction = IO_READ; direction <= IO_WRITE; direction++) {
            if (caching == EVICTED && direction == IO_WRITE)
                continue;
            compare(fd, (struct shape){caching, direction, 1});
            compare(fd, (struct shape){caching, direction, MOST_RUNS});
        }
    }
    return 0;
}
