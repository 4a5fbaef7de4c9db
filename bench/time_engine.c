/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints the seconds that one request of random pages of FILE takes, for engines.py. */
#include "bench/command/statistics.h"
#include "io/ring.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_RUNS 32

struct shape {
    int fd;
    off_t file_pages;
    bool ring;
    enum io_direction direction;
    size_t runs;
};

static _Alignas(IO_ALIGNMENT) char pages[MOST_RUNS][IO_ALIGNMENT];

static void refused(const char *message)
{
    errx(1, "%s", message);
}

static void request(const struct shape *shape)
{
    struct io_run runs[MOST_RUNS];
    for (size_t i = 0; i < shape->runs; i++)
        runs[i] =
            (struct io_run){random() % shape->file_pages * IO_ALIGNMENT, IO_ALIGNMENT, pages[i]};
    struct io_batch batch;
    io_batch_gather(&batch, runs, shape->runs);
    if ((shape->ring && io_ring_transfer(&batch, shape->fd, shape->direction, refused) < 0) ||
        io_batch_finish(&batch, shape->fd, shape->direction) < 0)
        errx(1, "a transfer failed");
}

static double seconds_per_request(const struct shape *shape, double seconds)
{
    request(shape); /* which sets up the ring */
    unsigned requests = 0;
    double start = monotonic_seconds(), elapsed;
    do {
        request(shape);
        requests++;
    } while ((elapsed = monotonic_seconds() - start) < seconds);
    return elapsed / requests;
}

int main(int argc, char **argv)
{
    if (argc != 7)
        errx(2, "usage: time_engine FILE plain|io_uring read|write cached|uncached|direct RUNS "
                "SECONDS");
    const char *caching = argv[4];
    int fd = open(argv[1], O_RDWR | O_CLOEXEC | (strcmp(caching, "direct") == 0 ? O_DIRECT : 0));
    if (fd < 0 || fdatasync(fd) < 0)
        err(1, "%s", argv[1]);
    const struct shape shape = {.fd = fd,
                                .file_pages = lseek(fd, 0, SEEK_END) / IO_ALIGNMENT,
                                .ring = strcmp(argv[2], "io_uring") == 0,
                                .direction = strcmp(argv[3], "write") == 0 ? IO_WRITE : IO_READ,
                                .runs = strtoul(argv[5], NULL, 10)};
    if (shape.file_pages < 1 || shape.runs < 1 || shape.runs > MOST_RUNS)
        errx(2, "FILE needs at least a page, and RUNS is from 1 to %d", MOST_RUNS);
    if (strcmp(caching, "uncached") == 0)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    memset(pages, 'x', sizeof pages);
    srandom(arc4random()); /* or each trial would find the last one's pages in the disk's cache */
    printf("%g\n", seconds_per_request(&shape, strtod(argv[6], NULL)));
    return 0;
}
