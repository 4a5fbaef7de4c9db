/* SPDX-License-Identifier: BSD-3-Clause */
/* What a client keeps on a volume: partitions, and the kind of filesystem in each. */
#ifndef REDOUBT_SNAPSHOTTER_DETECT_PARTITIONS_H
#define REDOUBT_SNAPSHOTTER_DETECT_PARTITIONS_H

#include "snapshotter/detect/reader.h"

#define PARTITIONS_MAX 16

enum content {
    CONTENT_UNKNOWN,
    CONTENT_EXT,
    CONTENT_XFS,
    CONTENT_NTFS,
    CONTENT_ENCRYPTED, /* LUKS or BitLocker */
    CONTENT_NOISE,     /* random from its first byte, as plain dm-crypt and VeraCrypt are */
};

struct partition {
    uint64_t offset;
    uint64_t length;
    enum content content;
};

/* The largest part comes first. A volume without a partition table is one part. */
struct partitions {
    struct partition parts[PARTITIONS_MAX];
    unsigned count;
};

int partitions_probe(const struct reader *reader, struct partitions *partitions,
                     struct problem *problem);

#endif
