/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The page-sized nodes of every tree: how they are hashed, checked and summed up. An interior node
 * holds refs; what a leaf holds depends on the kind of tree.
 */
#ifndef REDOUBT_STORE_NODE_H
#define REDOUBT_STORE_NODE_H

#include "store/api/pointer.h"
#include "store/geometry.h"

enum tree_kind {
    TREE_MAP = 1,
    TREE_CATALOG,
    TREE_KEYSETS,
    TREE_BITMAP,
};

#define CATALOG_HEIGHT 3U
#define KEYSETS_HEIGHT 4U

enum map_summary {
    MAP_BLOCKS,
    MAP_SECTORS,
    MAP_PAGES, /* that the subtree's own nodes take */
    MAP_CIPHERS,
};

enum bitmap_summary {
    BITMAP_GROUPS,
    BITMAP_USED,
    BITMAP_FREE,
    BITMAP_LONGEST_RUN,
};

/* The level of the root. Leaves are level 0. */
unsigned tree_height(enum tree_kind kind);
const char *tree_name(enum tree_kind kind);
unsigned node_copies(enum tree_kind kind, unsigned level);

/* Sets both hashes of `ref`. */
void node_hash(enum tree_kind kind, unsigned level, const uint8_t *page, struct ref *ref);

/* Whether `page` is the node that `ref` points to, and is within the format's bounds. */
bool node_matches(enum tree_kind kind, unsigned level, const uint8_t *page, const struct ref *ref);

/* Sets the summary of `ref`. That of a bitmap leaf depends on its place, and is not set here. */
void node_summarise(enum tree_kind kind, unsigned level, const uint8_t *page, struct ref *ref);

static inline void leaf_get(const uint8_t *leaf, uint64_t block, struct pointer *pointer)
{
    pointer_decode(leaf + block % LEAF_BLOCKS * POINTER_BYTES, pointer);
}

/* The cipher of a block, or 0 for a hole. `leaf` is NULL where the map has none. */
static inline uint8_t leaf_cipher(const uint8_t *leaf, uint64_t block)
{
    return leaf ? leaf[block % LEAF_BLOCKS * POINTER_BYTES] : 0;
}

#endif
