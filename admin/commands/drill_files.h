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

/* Scrambles a quarter of the files, and meanwhile saves a tenth and adds as many new ones. */
int office_suffer_attack(const struct office *office, struct problem *problem);

/* Writes the files in a tar over those on the volume. Their number, or a negative errno. */
int office_put_back(const struct office *office, const char *tar, struct problem *problem);

struct office_tally {
    int damaged; /* missing, or not as they were last saved */
    int good_changes, good_changes_kept;
};

/* Compares every file on the volume, after the attack. */
int office_compare(const struct office *office, struct office_tally *tally,
                   struct problem *problem);

#endif
