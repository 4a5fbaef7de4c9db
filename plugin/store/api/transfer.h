/* SPDX-License-Identifier: BSD-3-Clause */
/* Sealed blocks in and out of a volume, without the key: what diff and replication stand on. */
#ifndef REDOUBT_STORE_API_TRANSFER_H
#define REDOUBT_STORE_API_TRANSFER_H

#include "crypto/key_links.h"
#include "store/api/pointer.h"
#include "store/api/versions.h"

#define SEALED_BLOCKS_MAX 256U /* in one call */
#define SNAPSHOT_RECORD_BYTES ((size_t)232)

/* One leaf's worth of two versions, side by side. Addresses in it are for comparing only. */
struct leaf_pair {
    uint64_t first_block;
    struct pointer old[LEAF_BLOCKS];
    struct pointer new[LEAF_BLOCKS];
};

/*
 * Finds the first leaf at or after the one holding `*block` in which the versions may differ,
 * skipping equal subtrees by digest, and moves `*block` past it. Either version may be none, which
 * is all holes. Returns 1, or 0 at the end. On -EIO, `*block` has moved past the unreadable part,
 * which starts at `pair->first_block`.
 */
int volume_next_difference(struct volume *volume, struct version_id old, struct version_id new,
                           uint64_t *block, struct leaf_pair *pair);

/*
 * Reads blocks as stored, checking their checksums. `data` gets seals[i].length bytes of each, back
 * to back, and needs room for count * BLOCK_BYTES. Holes are allowed and take no bytes.
 */
int volume_read_sealed(struct volume *volume, struct version_id version, uint64_t block,
                       unsigned count, struct seal *seals, void *data);

/*
 * Puts a block's ciphertext back where it is stored, for every version that shares it. -EBADMSG
 * unless `data` fits the block's checksum and, with the key, its tag. It needs a writable `io`, but
 * no key: no metadata changes.
 */
int volume_repair_block(struct volume *volume, struct version_id version, uint64_t block,
                        const void *data, size_t length);

#define MAP_PART_LEVEL_MAX 6U
#define MAP_PART_LEVEL_BITS 5U

/* A subtree of a map, as it is on every machine. Level 0 is a leaf. */
struct map_part {
    unsigned level;
    uint64_t first_block;
    uint8_t digest[HASH_BYTES];
    uint64_t summary[SUMMARY_FIELDS];
};

static inline uint64_t map_part_blocks(unsigned level)
{
    return (uint64_t)LEAF_BLOCKS << (MAP_PART_LEVEL_BITS * level);
}

static inline bool map_part_is_placed(const struct map_part *part)
{
    return part->level <= MAP_PART_LEVEL_MAX && part->first_block < VOLUME_BLOCKS_MAX &&
           part->first_block % map_part_blocks(part->level) == 0;
}

/*
 * Goes down a version's map to the part of that level that holds `block`. Returns 0 with that part,
 * or with an empty one above it, or 1 with the first on the way that cannot be read.
 */
int volume_map_part(struct volume *volume, struct version_id version, unsigned level,
                    uint64_t block, struct map_part *part);

/* Neighbouring blocks of one leaf, or a part that the source has lost too. */
struct sealed_run {
    uint64_t block;
    unsigned count;
    const struct seal *seals; /* NULL for a lost part */
    const uint8_t *data;      /* NULL if the blocks are lost */
    struct map_part part;
};

struct mend_source {
    void *context;
    /* In ascending order, leaving out holes: 1 with a run, 0 at the end, or -errno. */
    int (*next)(void *context, struct sealed_run *run);
};

/*
 * Rebuilds a lost part of a map, for every version that shares it, if what the source gives has the
 * digest that the map holds for it; else -EILSEQ. -EALREADY if it is not lost, and -EAGAIN if a
 * later version must be mended first. It takes a check, and leaves a leak for the next audit.
 */
int volume_mend_map(struct volume *volume, struct version_id version, const struct map_part *part,
                    const struct mend_source *source, struct problem *problem);

/* If the volume can be changed, its status tells of damage from now until a scrub finds none. */
void volume_note_loss(struct volume *volume);

void snapshot_record_encode(const struct snapshot_record *record,
                            uint8_t out[SNAPSHOT_RECORD_BYTES]);
/* False if the name, size or padding breaks the format. The MAC is not checked. */
bool snapshot_record_decode(const uint8_t in[SNAPSHOT_RECORD_BYTES],
                            struct snapshot_record *record);

/* Whether the record's MAC holds under the key of its epoch. */
bool snapshot_record_signed(const struct snapshot_record *record, const struct keyring *keyring);
/* Whether it does, and the record is dated no later than that key's retirement. */
bool snapshot_record_authentic(const struct snapshot_record *record, const struct keyring *keyring);

/*
 * On a replica, the slots that the snapshot came with, or that the volume had when it was demoted.
 * On a primary, the volume's own.
 */
int snapshot_keyslots(struct volume *volume, struct version_id snapshot, struct keyslots *keyslots);

/*
 * On a replica, starts a child of `base` (or of none) that is to become `record`. There is one
 * incoming snapshot at a time: -EBUSY asks to resume that one or delete it. -EEXIST if a snapshot
 * has that name or id.
 */
int incoming_begin(struct volume *volume, struct version_id base,
                   const struct snapshot_record *record, struct version_id *incoming,
                   struct problem *problem);

/* Every block before this one has arrived. It is saved with each checkpoint. */
int incoming_cursor(struct volume *volume, struct version_id incoming, uint64_t *block);

/*
 * Each moves the cursor to the end of its range. `seals` and `data` are as volume_read_sealed
 * gives them: -EBADMSG if a seal is malformed or a checksum fails. Blocks without `data`, and a
 * lost part, are stored as damage: they count towards the digest and the volume's status, fail to
 * read, and can be repaired. An unreadable part of the base counts as holes once it is changed.
 */
int incoming_put(struct volume *volume, struct version_id incoming, uint64_t block, unsigned count,
                 const struct seal *seals, const void *data);
int incoming_put_holes(struct volume *volume, struct version_id incoming, uint64_t block,
                       uint64_t count);
int incoming_put_lost_part(struct volume *volume, struct version_id incoming,
                           const struct map_part *part);

/*
 * Turns it into a snapshot under the same id, if its digest is the record's; else -EBADMSG, and it
 * stays incoming. The slots are kept with it and become the replica's own. `request` gives the
 * lock and notes; its name is ignored.
 */
int incoming_finish(struct volume *volume, struct version_id incoming,
                    const struct keyslots *keyslots, const struct snapshot_request *request,
                    struct problem *problem);

/* The keys of a new primary, whose table is of the key that the replica was opened with. */
struct primary_keys {
    struct keyslots keyslots;
    struct key_links *links;
    bool keep_sets; /* those that snapshots came with, since some open with no other */
};

/*
 * Makes a replica, opened with its key, a primary whose head starts from `snapshot`, with that
 * snapshot's size, cipher and compression. Only the record's MAC is checked here: audit the bitmap
 * and verify the snapshot's blocks first.
 */
int volume_promote(struct volume *volume, struct version_id snapshot,
                   const struct primary_keys *keys, struct problem *problem);

/* Keeps the head as the snapshot `last` and makes the volume a replica. -EBUSY with clones. */
int volume_demote(struct volume *volume, const struct snapshot_request *last,
                  struct problem *problem);

#endif
