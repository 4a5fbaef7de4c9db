/* SPDX-License-Identifier: BSD-3-Clause */
/* What a stream went without, because its sender could not read it. */
#ifndef REDOUBT_STREAM_STREAM_LOSSES_H
#define REDOUBT_STREAM_STREAM_LOSSES_H

#include "stream/stream.h"

#define LOSSES_LISTED_MAX 16U

struct lost_range {
    bool map; /* a part of the map, and not just blocks */
    uint64_t offset, length;
};

/* Start it as {0}. */
struct losses {
    uint64_t bytes; /* of the volume, in a listed range or not */
    unsigned listed;
    struct lost_range ranges[LOSSES_LISTED_MAX];
};

/* Counts a frame of a snapshot of that size, if it is one that tells of a loss. */
void losses_add(struct losses *losses, const struct frame *frame, uint64_t size);

#endif
