/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Checks the filesystems in a snapshot. They are hostile input, so the kernel never mounts them and
 * their checkers are confined. Journals are replayed in memory, which takes no space in the volume.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_VALIDATE_H
#define REDOUBT_SNAPSHOTTER_FILES_VALIDATE_H

#include "control/client.h"
#include "volume/describe.h"

struct validation {
    enum snapshot_validation result;
    char detail[300];
};

/* Notes the result on the snapshot. An error says nothing of the filesystem. */
int validate_snapshot(struct control *control, const char *name, bool (*cancelled)(void),
                      struct validation *validation, struct problem *problem);

#endif
