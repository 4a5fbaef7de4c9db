/* SPDX-License-Identifier: BSD-3-Clause */
/* What stands in a map for something that its source had lost. Neither can be read. */
#ifndef REDOUBT_STORE_LOST_H
#define REDOUBT_STORE_LOST_H

#include "store/volume_state.h"

/* Bytes that fail the seal's checksum, and keep the block's place until it is repaired. */
const uint8_t *lost_block_filler(const struct seal *seal);

static inline struct place place_of_part(const struct map_part *part)
{
    return (struct place){part->level, part->first_block / LEAF_BLOCKS};
}

/* Takes pages for a map node, marks them in the bitmap and puts them in `ref`. */
int lost_place_node(struct volume *volume, unsigned level, struct ref *ref);

/* A ref with the part's digest, which no page matches until it is mended. It lacks only pages. */
int lost_ref(const struct map_part *part, uint64_t birth, struct ref *ref);

#endif
