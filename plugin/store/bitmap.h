/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which sectors are in use: a leaf per group, a byte per page, a bit per sector. A group without a
 * leaf is free too, but the host has not set room aside for it. Each node alternates between two
 * fixed slots, so saving the bitmap never changes it.
 */
#ifndef REDOUBT_STORE_BITMAP_H
#define REDOUBT_STORE_BITMAP_H

#include "store/tree.h"

struct bitmap {
    struct cache *cache;
    struct geometry geometry;
    struct tree tree;
    uint64_t groups_reached;
    uint64_t groups; /* with a leaf */
    uint64_t used_pages;
    uint64_t free_pages; /* in those groups */
    bool replaying;      /* so a group that is added was taken from the host before the stop */
};

void bitmap_init(struct bitmap *bitmap, struct cache *cache, const struct geometry *geometry,
                 const struct ref *root, uint64_t groups_reached);

/*
 * A group's leaf, for changing; the caller keeps the counters. A group without one is first taken
 * from the host. Whatever is unreadable on the way is replaced as "all in use", for scrub to mend.
 */
int bitmap_edit(struct bitmap *bitmap, uint64_t group, uint8_t **leaf);

/* Has a node and the path to it written again. */
int bitmap_rewrite(struct bitmap *bitmap, struct place place);

/* tree_seek, which mends damage in the same way and goes on. */
int bitmap_seek(struct bitmap *bitmap, struct tree_search *search);

/* Takes a clean, empty leaf away. Only just before finalizing, or its slot could be written early.
 */
int bitmap_drop_group(struct bitmap *bitmap, uint64_t group);

int bitmap_finalize(struct bitmap *bitmap, uint64_t generation);

/* The bits of one page that a range of sectors covers. */
static inline uint8_t sector_mask(uint64_t page, uint64_t sector, uint64_t sectors)
{
    const uint64_t start = page * PAGE_SECTORS;
    const uint64_t from = excess(sector, start);
    const uint64_t to = min_u64(sector + sectors - start, PAGE_SECTORS);
    return (uint8_t)((1U << to) - (1U << from));
}

#endif
