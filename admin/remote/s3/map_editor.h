/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Makes a snapshot's map from its base's, given the changes in ascending order. It holds only the
 * nodes on the way to the latest one, and keeps the account of what the snapshot needs.
 */
#ifndef REDOUBT_ADMIN_REMOTE_S3_MAP_EDITOR_H
#define REDOUBT_ADMIN_REMOTE_S3_MAP_EDITOR_H

#include "admin/remote/s3/bucket_root.h"

/* Start it with the fields down to `problem`, and zeros. */
struct map_editor {
    struct bucket_map *map;
    struct root_head *head; /* its top, and its counts of blocks and of losses, are kept up */
    GHashTable *shares;
    struct problem *problem;

    struct pack_draft *nodes; /* those that are finished; the caller stores and clears it */
    unsigned open;            /* how many levels, from the top */
    uint64_t block;           /* that they lead to */
    struct bucket_node path[MAP_HEIGHT + 1];
};

/* Each gives -EBADMSG if it needs a part of the base that the bucket has lost. */
int editor_put_block(struct map_editor *editor, uint64_t block, const struct seal *seal,
                     struct pack_place place);
int editor_put_holes(struct map_editor *editor, uint64_t block, uint64_t count);
int editor_put_lost(struct map_editor *editor, const struct map_part *part);

/* Finishes all nodes, so that `top` is the map so far. Store them before changing it further. */
void editor_close(struct map_editor *editor);

#endif
