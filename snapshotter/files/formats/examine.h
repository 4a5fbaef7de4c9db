/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks a file against its own format, whatever it is named. Only the confined helper runs this.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_FORMATS_EXAMINE_H
#define REDOUBT_SNAPSHOTTER_FILES_FORMATS_EXAMINE_H

#include "snapshotter/files/trees/condition.h"

#include <sys/types.h>

struct specimen {
    void *context;
    /* As pread does, but with a negative errno. */
    ssize_t (*read)(void *context, void *buffer, size_t length, uint64_t offset);
    uint64_t size;
};

#define EXAMINE_EFFORT_MIN ((uint64_t)64 << 10)

/*
 * Reads and unpacks about `effort` bytes at most, spread over the file, and says in `spent` how
 * many. What it has no effort left for counts as sound. The same bytes and effort always give the
 * same result.
 */
struct condition examine(const struct specimen *specimen, uint64_t effort, uint64_t *spent);

#endif
