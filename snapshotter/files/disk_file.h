/* SPDX-License-Identifier: BSD-3-Clause */
/* Shows part of a clone as a file, through FUSE, for checkers that want a disk. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_DISK_FILE_H
#define REDOUBT_SNAPSHOTTER_FILES_DISK_FILE_H

#include "snapshotter/detect/partitions.h"
#include "snapshotter/files/contents.h"

#include <sys/types.h>

struct disk_file;

/*
 * Lets an ordinary user mount without a setuid helper, in namespaces of its own, where the kernel
 * allows that. Call it before any thread starts.
 */
void disk_file_prepare(void);

/* Only `owner` can open it. Until it is closed, a thread of its own uses `clone`. */
int disk_file_open(struct contents *clone, struct partition part, uid_t owner,
                   struct disk_file **opened, struct problem *problem);
const char *disk_file_path(const struct disk_file *file);

/* Returns the first error that reading or writing the clone met. */
int disk_file_close(struct disk_file *file, struct problem *problem);

#endif
