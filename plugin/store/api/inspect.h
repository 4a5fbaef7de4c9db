/* SPDX-License-Identifier: BSD-3-Clause */
/* A look at one node of a map, for those who count space. It needs no key. */
#ifndef REDOUBT_STORE_API_INSPECT_H
#define REDOUBT_STORE_API_INSPECT_H

#include "store/api/versions.h"

/* A subtree or a block. One changed since the last checkpoint has its old size and no birth yet. */
struct map_entry {
    uint64_t birth; /* UINT64_MAX if there is none yet */
    uint64_t bytes; /* of data and map, as stored; 0 where there is nothing */
};

struct map_view {
    struct map_entry whole;
    struct map_entry parts[LEAF_BLOCKS]; /* a leaf's blocks, or an interior node's children */
};

/* The node at `level`, MAP_HEIGHT being the root, that holds `leaf`. -ESTALE once being removed. */
int volume_inspect_map(struct volume *volume, struct version_id version, unsigned level,
                       uint64_t leaf, struct map_view *view);

#endif
