/* SPDX-License-Identifier: BSD-3-Clause */
/* The runs of blocks that turn one snapshot into another, with their seals. Reads only the map. */
#ifndef REDOUBT_WALK_CHANGES_H
#define REDOUBT_WALK_CHANGES_H

#include "store/transfer.h"

/* Its fields are private. */
struct changes {
    struct volume *volume;
    struct version_id base, snapshot;
    uint64_t start_block, walk_block;
    unsigned index; /* into `leaves`; LEAF_BLOCKS once they are used up */
    struct leaf_pair leaves;
};

/* Up to LEAF_BLOCKS neighbours that are all holes now, or all sealed. */
struct change_run {
    uint64_t block;
    unsigned count;
    bool holes;
    size_t data_bytes;
    const struct pointer *pointers; /* valid until the next run */
};

/* Its nearest ancestor that still shows, past deleted ones and those of a census; or false. */
bool visible_ancestor(struct volume *volume, const struct version_info *version,
                      struct version_info *ancestor);

/* `base` may be none. */
void changes_begin(struct changes *changes, struct volume *volume, struct version_id base,
                   struct version_id snapshot, uint64_t start_block);

/* 1 with the next run, 0 at the end, or -errno, and then `run->block` is near the trouble. */
int changes_next(struct changes *changes, struct change_run *run);

#endif
