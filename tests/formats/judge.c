/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Examines pairs of files for the scripts beside it. A request is, twice, a line "EFFORT SIZE" and
 * that many bytes. The answer is a line: both kinds, the harm, and what the second one cost.
 */
#include "common/bytes.h"
#include "snapshotter/files/formats/examine.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct file {
    uint8_t *bytes;
    uint64_t size;
    uint64_t read; /* counted here, so as not to take `examine` at its word */
};

/* A third number on the line claims a larger size, and so makes reads fail. */
static ssize_t read_file(void *context, void *buffer, size_t length, uint64_t offset)
{
    struct file *file = context;

    if (offset >= file->size)
        return -EIO;
    length = min_u64(length, file->size - offset);
    memcpy(buffer, file->bytes + offset, length);
    file->read += length;
    return (ssize_t)length;
}

static bool examine_next(struct condition *condition, uint64_t *spent)
{
    char line[80];
    char *rest;

    if (!fgets(line, sizeof line, stdin))
        return false;

    uint64_t effort = strtoull(line, &rest, 10);
    struct file file = {.size = strtoull(rest, &rest, 10)};
    struct specimen specimen = {&file, read_file, max_u64(file.size, strtoull(rest, NULL, 10))};

    file.bytes = malloc(file.size + 1);
    tap_require(file.bytes && fread(file.bytes, 1, file.size, stdin) == file.size);
    *condition = examine(&specimen, effort, spent);
    tap_require(file.read <= *spent);
    free(file.bytes);
    return true;
}

int main(void)
{
    static const char *const kinds[] = {"valid",      "plain", "locked", "noise",     "broken",
                                        "unfinished", "empty", "zeroed", "unreadable"};
    static const char *const harms[] = {"none", "scrambled", "truncated", "emptied", "zeroed"};
    struct condition before;
    struct condition after;
    uint64_t spent;

    while (examine_next(&before, &spent) && examine_next(&after, &spent)) {
        printf("%s %s %s %" PRIu64 "\n", kinds[before.kind], kinds[after.kind],
               harms[harm_between(before, after)], spent);
        fflush(stdout);
    }
    return 0;
}
