/* SPDX-License-Identifier: BSD-3-Clause */
/* The catalog's second tree: the keys that received snapshots came with, and the key links. */
#ifndef REDOUBT_STORE_KEY_SETS_H
#define REDOUBT_STORE_KEY_SETS_H

#include "store/catalog.h"

/* Where a replica keeps the key slots that it had as a primary. */
#define DEMOTED_KEYSLOTS VERSIONS_MAX

/* The most that changing one set makes a checkpoint allocate: its slots and table lie apart. */
#define KEY_SET_CHANGE_PAGES ((uint64_t)2 * 2 * (KEYSETS_HEIGHT + 1))

/* All zeros where none were put. */
int key_sets_get(struct catalog *catalog, uint32_t slot, struct keyslots *keyslots);
int key_sets_put(struct catalog *catalog, uint32_t slot, const struct keyslots *keyslots);

int key_sets_get_links(struct catalog *catalog, uint32_t count, struct key_links *links);
int key_sets_put_links(struct catalog *catalog, const struct key_links *links);

/* The most that putting those from `first` on makes a checkpoint allocate. */
uint64_t key_sets_link_pages(const struct key_links *links, uint32_t first);

#endif
