/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Part of a snapshot as a sparse file in memory, for checkers that want a disk. A range is filled
 * just before it is used. What is written stays in the file, and never reaches the volume.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_DISK_FILE_H
#define REDOUBT_SNAPSHOTTER_FILES_DISK_FILE_H

#include "snapshotter/detect/partitions.h"

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

/* How much that was only read is kept. */
#define DISK_FILE_CACHE_BYTES ((uint64_t)32 << 20)

struct disk_file;

/* `reader` must outlive it. It may take `memory_bytes`, its cache included. */
int disk_file_open(const struct reader *reader, struct partition part, uint64_t memory_bytes,
                   struct disk_file **opened, struct problem *problem);
void disk_file_close(struct disk_file *file);

int disk_file_descriptor(const struct disk_file *file);
bool disk_file_is(const struct disk_file *file, const struct stat *status);

struct disk_access {
    pid_t thread;
    uint64_t offset, length; /* may reach past the end */
    bool writes;
};

/* Fills the range, and keeps it until its thread is released. -ENOMEM if that takes too much. */
int disk_file_prepare(struct disk_file *file, struct disk_access access, struct problem *problem);
void disk_file_release(struct disk_file *file, pid_t thread);

/* -ENOMEM if it has outgrown its memory. */
int disk_file_check_size(const struct disk_file *file, struct problem *problem);

#endif
