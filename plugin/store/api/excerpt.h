/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A few blocks of a snapshot as they are stored, with the snapshot's record and the way down its
 * map. Whoever has the key needs nothing else to tell that they are the right blocks, and that the
 * holes among them are holes. docs/internals/format-stream.md has the bytes.
 */
#ifndef REDOUBT_STORE_API_EXCERPT_H
#define REDOUBT_STORE_API_EXCERPT_H

#include "store/api/transfer.h"

struct excerpt {
    uint8_t record[SNAPSHOT_RECORD_BYTES];
    uint8_t nodes[MAP_HEIGHT][NODE_CHILDREN][HASH_BYTES]; /* from the root down */
    uint8_t seals[LEAF_BLOCKS][SEAL_BYTES];
    uint8_t data[LEAF_BLOCKS * BLOCK_BYTES]; /* only as much of it travels as is used */
};

#define EXCERPT_BYTES_MIN offsetof(struct excerpt, data)

static inline bool excerpt_range_is_valid(uint64_t block, uint64_t count)
{
    return block < VOLUME_BLOCKS_MAX && count > 0 && count <= LEAF_BLOCKS - block % LEAF_BLOCKS;
}

/* Needs no key. -EBADMSG if the map cannot be read there, and -EIO if a block cannot. */
int excerpt_read(struct volume *volume, struct version_id snapshot, uint64_t block, unsigned count,
                 struct excerpt *excerpt, size_t *length);

/*
 * Fills `plain` with `count` blocks. -EKEYREJECTED if the record was not made with this key,
 * -EILSEQ if the map is not the record's, and -EBADMSG if a block fails its tag or is missing.
 */
int excerpt_open(const struct excerpt *excerpt, size_t length, const struct keyring *keyring,
                 uint64_t block, unsigned count, struct snapshot_record *record, uint8_t *plain);

/*
 * For finding the data in a sparse snapshot: `block` if its leaf holds any, and else a block,
 * chosen by `chance`, in one of the nearest parts of the map that do.
 */
uint64_t excerpt_data_near(const struct excerpt *excerpt, uint64_t block, uint64_t chance);

#endif
