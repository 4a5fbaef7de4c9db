/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The files of a drill, in a real ext4. It is made and read with e2fsprogs and never mounted, so a
 * drill needs no privilege. Paths are relative to the drill's own directory, which is the current
 * one.
 */
#ifndef REDOUBT_ADMIN_COMMANDS_DRILL_FILES_H
#define REDOUBT_ADMIN_COMMANDS_DRILL_FILES_H

#include "common/problem.h"

#include <stdint.h>

struct office {
    const char *socket; /* of the server */
    unsigned files;
};

uint64_t office_volume_size(const struct office *office);

/* Makes the files, and writes the filesystem that holds them to the volume. */
int office_move_in(const struct office *office, struct problem *problem);

/* Overwrites every n-th file with random bytes, where it lies on the volume. */
int office_scramble(const struct office *office, unsigned every, struct problem *problem);

/* How many files on the volume are missing or differ from the originals, or a negative errno. */
int office_count_damaged(const struct office *office, struct problem *problem);

#endif
