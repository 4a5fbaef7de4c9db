/* SPDX-License-Identifier: BSD-3-Clause */
/* The superblock: the one page from which everything else is reached and authenticated. */
#ifndef REDOUBT_STORE_SUPERBLOCK_H
#define REDOUBT_STORE_SUPERBLOCK_H

#include "store/api/pointer.h"
#include "store/api/volume.h"
#include "store/geometry.h"

#define JOURNAL_SEED_BYTES 32
#define SLOT_NONE UINT32_MAX

/* A place in the journal. The position counts pages and never wraps; the ring does. */
struct journal_mark {
    uint64_t position;
    uint64_t sequence;
};

/* Far areas, by the page of their superblock; 0 for none. */
struct far_areas {
    bool known; /* to the last writer; else it may have left one behind that nothing names */
    uint64_t page;
    uint64_t retired; /* the one before, which is erased and stays marked for this checkpoint */
};

struct superblock {
    uint8_t id[VOLUME_ID_BYTES];
    bool replica;
    bool clean; /* nothing was journalled after it */
    bool resealing;
    bool relocating;      /* some nodes may still lack a copy that is far from the start */
    bool journals_leases; /* the journal after it may hold some */
    uint64_t generation;
    uint64_t size;
    struct geometry geometry;
    uint64_t groups_reached; /* the backing store extends at least this far */
    uint8_t cipher;
    uint8_t compression;

    struct journal_mark journal_start;
    uint8_t journal_seed[JOURNAL_SEED_BYTES];

    uint64_t clock_ms; /* what the volume's clock read at `boot_ms` of that boot */
    uint64_t boot_ms;
    uint8_t boot_id[BOOT_ID_BYTES];
    int64_t created_wall_ms;

    uint64_t next_serial;
    uint32_t reaping_slot; /* the version being removed, or SLOT_NONE */
    uint64_t reaping_cursor;
    uint32_t recovery_pages; /* the recovery reserve when it is whole */
    uint32_t recovery_held;
    int64_t scrubbed_wall_ms;
    uint64_t scrub_damage_count;
    struct far_areas far;

    struct ref catalog;
    struct ref keysets;
    struct ref bitmap;
    uint8_t memo[VOLUME_MEMO_BYTES];
    struct keyslots keyslots;
    uint32_t key_link_count;
};

/* How far a copy gets through the checks, in the order in which they are made. */
enum soundness {
    COPY_FOREIGN,
    COPY_DAMAGED,
    COPY_OTHER_KEY,
    COPY_WITHOUT_KEYSLOTS,
    COPY_INTACT,
    COPY_NEWER,
};

/* `keyring` may be NULL for a replica, whose superblock has no MAC. */
int superblock_encode(const struct superblock *super, const struct keyring *keyring,
                      uint8_t page[PAGE_BYTES]);

/* With a keyring, also checks that the page is authentic. `super` is set unless it is damaged. */
enum soundness superblock_examine(const uint8_t *page, const struct keyring *keyring,
                                  struct superblock *super);

/* Whatever its checksum, which a later format may keep elsewhere. */
bool superblock_claims_newer_format(const uint8_t *page);
int superblock_refuse_newer(const uint8_t *page, struct problem *problem);

#endif
