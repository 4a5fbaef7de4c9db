/* SPDX-License-Identifier: BSD-3-Clause */
/* A part of a snapshot as a disk, read through the parent and cached. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_HELPER_SNAPSHOT_DISK_H
#define REDOUBT_SNAPSHOTTER_FILES_HELPER_SNAPSHOT_DISK_H

#include "snapshotter/files/readers/ranges.h"
#include "snapshotter/files/readers/readers.h"

#include <glib.h>

struct cached_chunk;

struct snapshot_disk {
    struct disk disk;
    char *name;
    uint64_t start;     /* of the part */
    uint64_t full_size; /* of the snapshot */
    int failure;        /* the parent's latest, which a library may have hidden */
    struct problem problem;
    struct cached_chunk *chunks;
    uint8_t *bytes;
    GHashTable *cached; /* the chunks that hold something */
    size_t loaded;
    struct snapshot_disk *earlier, *later; /* each may be NULL */
    struct range_list changed;             /* since `earlier` */
};

/* All of it; `start` and the disk's size may then be narrowed. */
void snapshot_disk_open(struct snapshot_disk *disk, const char *name, uint64_t size);
void snapshot_disk_close(struct snapshot_disk *disk);
void snapshot_disk_forget(struct snapshot_disk *disk); /* all that it has cached */

/* Lets each read from the other's cache, until either is closed. `changed` is borrowed. */
void snapshot_disk_link(struct snapshot_disk *disk, struct snapshot_disk *earlier,
                        struct range_list changed);

bool snapshot_disk_is_gone(const struct snapshot_disk *disk);

#endif
