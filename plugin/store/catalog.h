/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The catalog: a record per version, by slot, in a paged tree. A second tree holds keys. A
 * small index in memory has the shape of the history.
 */
#ifndef REDOUBT_STORE_CATALOG_H
#define REDOUBT_STORE_CATALOG_H

#include "crypto/key_links.h"
#include "store/allocator.h"
#include "store/record.h"
#include "store/superblock.h"

/* The most that changing one record makes a checkpoint allocate. */
#define RECORD_CHANGE_PAGES ((uint64_t)2 * (CATALOG_HEIGHT + 1))

struct catalog_entry {
    uint64_t serial;
    uint64_t generation;
    uint32_t parent;
    uint32_t children;
    uint32_t child_xor; /* of their slots: with one child, that child */
    uint32_t name_hash;
    uint32_t id_hash;
    uint8_t kind; /* an enum version_kind */
    bool held;
};

struct catalog {
    struct cache *cache;
    struct allocator *allocator;
    struct tree records;
    struct tree keysets;
    struct catalog_entry *entries;
    uint32_t slots;      /* how many entries there are */
    uint32_t first_free; /* no slot before it is free */
    uint32_t counts[VERSION_HIDDEN + 1];
    int64_t latest_wall_ms; /* no record is dated later */
};

/* Reads every record, and checks that they form a tree. */
int catalog_load(struct catalog *catalog, struct allocator *allocator,
                 const struct superblock *super);
void catalog_destroy(struct catalog *catalog);

/* NULL unless that very version exists. */
const struct catalog_entry *catalog_entry(const struct catalog *catalog, struct version_id id);
struct version_id catalog_id(const struct catalog *catalog, uint32_t slot);

int catalog_get(struct catalog *catalog, uint32_t slot, struct miss *miss, struct record *record);
/* A record of kind 0 frees the slot. */
int catalog_put(struct catalog *catalog, uint32_t slot, const struct record *record);
/* Makes room in the index for so many more records, so that putting them allocates nothing. */
int catalog_reserve(struct catalog *catalog, uint32_t records);
uint32_t catalog_count(const struct catalog *catalog);
/* -EMLINK if all are taken. */
int catalog_free_slot(struct catalog *catalog, uint32_t *slot);

/*
 * By name, or by snapshot id, or the first of its kind if both are NULL. -ENOENT if none. A name is
 * sought as name.h says, which may give -ENOTUNIQ.
 */
int catalog_find(struct catalog *catalog, enum version_kind kind, const char *name,
                 const uint8_t *snapshot_id, uint32_t *slot);

/* Empties the second tree, which key_sets.h reads and fills. */
int catalog_drop_key_sets(struct catalog *catalog);

int catalog_edit_leaf(struct catalog *catalog, struct tree *tree, uint64_t leaf, uint8_t **page);

/* Has a node of either tree, and the path to it, written again. */
int catalog_rewrite(struct catalog *catalog, struct tree *tree, struct place place);

int catalog_finalize(struct catalog *catalog);

#endif
