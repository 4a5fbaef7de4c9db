/* SPDX-License-Identifier: BSD-3-Clause */
/* Trees that are read straight from a disk. Only the confined helper runs these. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_READERS_READERS_H
#define REDOUBT_SNAPSHOTTER_FILES_READERS_READERS_H

#include "common/problem.h"
#include "snapshotter/files/trees/file_tree.h"

/* One filesystem's bytes: a whole volume, or a partition. It caches and reads ahead. */
struct disk {
    /* Any range within `size`, wholly or with a negative errno; -EUCLEAN for one outside. */
    int (*read)(struct disk *disk, void *buffer, size_t length, uint64_t offset);
    uint64_t size;
};

/* An earlier state of the same disk, from which a reader may take what has not changed. */
struct earlier_tree {
    struct file_tree *tree; /* of any kind; borrowed for the call */
    const struct byte_range *changed;
    size_t count;
};

/*
 * Each opens a filesystem that may have been mounted at the time, and writes nothing. `disk` must
 * outlive the tree. `earlier` may be NULL.
 */
int ext_tree_open(struct disk *disk, const struct earlier_tree *earlier, struct file_tree **tree,
                  struct problem *problem);
int ntfs_tree_open(struct disk *disk, struct file_tree **tree, struct problem *problem);

#endif
