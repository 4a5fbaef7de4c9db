/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts one of the system's programs inside the confinement, with a disk. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_CHECKER_START_H
#define REDOUBT_SNAPSHOTTER_FILES_CHECKER_START_H

#include "common/problem.h"

#include <stdint.h>
#include <sys/types.h>

struct checker_process {
    pid_t pid;
    int listener; /* see call_filter_load; the first call to wait there is the execve */
    int output;   /* both its streams */
};

/* The disk's name is added to `command`. The caller ends the process, and closes the two. */
int checker_start(const char *const *command, int disk, uint64_t memory_bytes,
                  struct checker_process *process, struct problem *problem);

#endif
