/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a filesystem's checker, confined, and fills its disk as it goes. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_CHECKER_H
#define REDOUBT_SNAPSHOTTER_FILES_CHECKER_H

#include "snapshotter/files/disk_file.h"

#define CHECKER_OUTPUT_BYTES 16384

struct checker {
    struct disk_file *disk;
    uint64_t memory_bytes, limit_ms;
    bool (*cancelled)(void);           /* may be NULL */
    char output[CHECKER_OUTPUT_BYTES]; /* how the last run's began; untrusted */
};

/*
 * Adds the disk's name to `command`, and returns the exit status. If that could say nothing of the
 * disk, a negative errno instead: -ENOMEM if the checker or its disk needed too much memory.
 */
int checker_run(struct checker *checker, const char *const *command, struct problem *problem);

#endif
