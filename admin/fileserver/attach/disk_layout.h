/* SPDX-License-Identifier: BSD-3-Clause */
/* What a disk holds, as libblkid sees it: a filesystem, or partitions. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_DISK_LAYOUT_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_DISK_LAYOUT_H

#include "common/problem.h"

#include <stdbool.h>
#include <stdint.h>

#define DISK_PARTS_MAX 128

struct disk_part {
    unsigned number;         /* as in the partition table; 0 for the whole disk */
    uint64_t offset, length; /* both 0 for the whole disk */
    char content[40];        /* such as "ext4" or "a gpt partition table"; empty for nothing */
    char label[40];          /* untrusted */
};

struct disk_layout {
    struct disk_part whole;
    uint64_t size;
    /* Without extended partitions, and the one that Windows reserves on every disk. */
    struct disk_part parts[DISK_PARTS_MAX];
    unsigned count;
    uint64_t end;      /* of the last partition of any kind */
    bool has_extended; /* whose partitions cannot grow unless it does */
};

int disk_layout_read(int disk, struct disk_layout *layout, struct problem *problem);

/* With a `wanted` of 0, the whole disk or its only partition. */
int disk_layout_choose(const struct disk_layout *layout, uint64_t wanted, struct disk_part *part,
                       struct problem *problem);

#endif
