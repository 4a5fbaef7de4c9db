/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of `redoubt bench files` and `clients` that need no server. */
#include "bench/command/dbench.h"
#include "bench/command/fileset.h"
#include "bench/command/network.h"
#include "common/heap_text.h"
#include "crypto/cipher.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void test_shapes(void)
{
    static const uint64_t wanted[FILE_SHAPES][2] = {
        {1, 1 << 30}, {4, 256 << 20}, {256, 4 << 20}, {2097, 500 << 10}};
    for (size_t i = 0; i < FILE_SHAPES; i++) {
        struct file_shape shape = file_shape_at(i, 1 << 30);
        tap_ok(shape.files == wanted[i][0] && shape.file_bytes == wanted[i][1],
               "1 GiB as %ju %s files", (uintmax_t)wanted[i][0], shape.name);
    }
}

static void flip_byte(const char *path, off_t offset)
{
    uint8_t byte = 0;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    tap_require(fd >= 0 && pread(fd, &byte, 1, offset) == 1);
    byte ^= 1;
    tap_require(pwrite(fd, &byte, 1, offset) == 1);
    close(fd);
}

static void test_verifying(void)
{
    const off_t size = (1 << 20) + 5;
    const char *copy = tap_scratch("copy");
    AUTO_FREE char *first = text_format("%s/000000.zip", copy);
    AUTO_FREE char *last = text_format("%s/000002.zip", copy);
    struct fileset set;
    tap_require(fileset_create(&set, (struct file_shape){"test", 3, (uint64_t)size},
                               tap_scratch("source"), NULL) == 0);
    tap_require(mkdir(copy, 0700) == 0 && fileset_copy(&set, set.directory, copy, NULL) == 0);
    tap_is(fileset_verify(&set, copy, NULL), 0, "a true copy passes");
    tap_is(fileset_copy(&set, set.directory, copy, NULL), -EEXIST, "no file is overwritten");

    flip_byte(last, size - 1);
    tap_is(fileset_verify(&set, copy, NULL), -EBADMSG, "the very last bit is checked");
    flip_byte(last, size - 1);
    tap_require(truncate(last, size + 1) == 0);
    tap_is(fileset_verify(&set, copy, NULL), -EBADMSG, "a file that grew fails");
    tap_require(truncate(last, size - 1) == 0);
    tap_is(fileset_verify(&set, copy, NULL), -EBADMSG, "so does one that shrank");
    tap_require(unlink(last) == 0);
    tap_is(fileset_verify(&set, copy, NULL), -ENOENT, "or is missing");
    tap_require(link(first, last) == 0);
    tap_is(fileset_verify(&set, copy, NULL), -EBADMSG, "or has another's contents");
    fileset_remove(&set);
}

static void test_link_rates(void)
{
    uint64_t rate = 0;
    tap_ok(!parse_link_rate("10gbit", &rate) && rate == 10000000000, "10gbit");
    tap_ok(!parse_link_rate("2.5Gbit", &rate) && rate == 2500000000, "2.5Gbit");
    tap_ok(!parse_link_rate("100mbit", &rate) && rate == 100000000, "100mbit");
    static const char *const bad[] = {"", "1", "1G", "0gbit", "-1gbit", "nangbit", "1e9gbit"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        tap_ok(parse_link_rate(bad[i], &rate) != NULL, "\"%s\" is no rate", bad[i]);
}

#define HEADING " Operation      Count    AvgLat    MaxLat\n ---------------------------------\n"
#define ROWS                                                                                       \
    " ReadX            300     1.000     5.500\n Flush            100     9.000    76.000\n"
#define TOTAL "\nThroughput 54.5 MB/sec  2 clients  2 procs  max_latency=56.327 ms"

static void test_dbench_output(void)
{
    struct dbench_result result = {0};
    tap_ok(dbench_parse("   0  cleanup   2 sec\n\n" HEADING ROWS TOTAL, &result), "dbench's table");
    tap_ok(fabs(result.throughput - 54.5e6) < 1, "its megabytes are decimal");
    tap_ok(fabs(result.response_seconds - 0.003) < 1e-9, "response time is weighted by count");
    tap_ok(fabs(result.slowest_seconds - 0.076) < 1e-9, "the slowest operation");
    tap_ok(!dbench_parse(HEADING TOTAL, &result), "no operations are no result");
    tap_ok(!dbench_parse(HEADING ROWS, &result), "nor is output that was cut short");
    tap_ok(!dbench_parse(HEADING " ReadX 1 2 3 4\n" TOTAL, &result), "or has other columns");
}

int main(void)
{
    tap_require(crypto_init() == 0);
    test_shapes();
    test_verifying();
    test_link_rates();
    test_dbench_output();
    return tap_done();
}
