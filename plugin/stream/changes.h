/* SPDX-License-Identifier: BSD-3-Clause */
/* The runs of blocks that turn one snapshot into another, with their seals. Reads only the map. */
#ifndef REDOUBT_STREAM_CHANGES_H
#define REDOUBT_STREAM_CHANGES_H

#include "store/api/transfer.h"

struct changes {
    /*
     * May be set after changes_begin. Where the base's map is lost, every block then counts as
     * changed, and where the snapshot's is, a run says so. The other fields are private.
     */
    bool pass_damage;
    struct volume *volume;
    struct version_id base, snapshot;
    uint64_t start_block, walk_block;
    uint64_t baseless_end; /* up to here, nothing is known of the base */
    unsigned index;        /* into `leaves`; LEAF_BLOCKS once they are used up */
    struct leaf_pair leaves;
};

/* Neighbours that are all holes now, or all sealed and in one leaf, or below a lost node. */
struct change_run {
    uint64_t block, count;
    bool holes, lost;
    struct map_part part; /* if it is lost */
    size_t data_bytes;
    const struct pointer *pointers; /* valid until the next run; NULL if they have no leaf */
};

/* `base` may be none. */
void changes_begin(struct changes *changes, struct volume *volume, struct version_id base,
                   struct version_id snapshot, uint64_t start_block);

/* 1 with the next run, 0 at the end, or -errno, and then `run->block` is near the trouble. */
int changes_next(struct changes *changes, struct change_run *run);

#endif
