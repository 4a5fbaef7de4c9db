/* SPDX-License-Identifier: BSD-3-Clause */
/* How much a version shares with one of its ancestors, counted or sampled. */
#ifndef REDOUBT_VOLUME_SHARED_BLOCKS_H
#define REDOUBT_VOLUME_SHARED_BLOCKS_H

#include "store/api/versions.h"

#define SHARED_BLOCKS_EXACT UINT64_MAX

struct shared_blocks {
    uint64_t bytes; /* of data and map */
    uint64_t nodes_read;
    bool estimated;
};

/*
 * What `version` still has from `generation` or before. Only nodes changed since then are read, and
 * about `node_budget` of them at most: if there are more, an even spread stands for the rest.
 */
int shared_blocks_measure(struct volume *volume, struct version_id version, uint64_t generation,
                          uint64_t node_budget, struct shared_blocks *sharing);

#endif
