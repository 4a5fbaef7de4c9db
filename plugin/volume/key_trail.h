/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finding the keys of a replica, of which nothing is authentic until a key vouches for it. Any
 * sender can add slots, tables and links, but none can change the order in which they arrived.
 * docs/internals/rotation.md has the reasons.
 */
#ifndef REDOUBT_VOLUME_KEY_TRAIL_H
#define REDOUBT_VOLUME_KEY_TRAIL_H

#include "crypto/key_links.h"
#include "store/api/versions.h"

struct key_arrival {
    struct keyslots keyslots;
    bool has_record; /* of the snapshot that they came with */
    struct snapshot_record record;
};

struct key_trail {
    const uint8_t *volume_id;
    const struct key_links *links;
    size_t count;
    /* Oldest first, and last the replica's present slots. One that fails is passed over. */
    int (*get)(void *context, size_t index, struct key_arrival *arrival);
    void *context;
};

/* Free both keyrings, whatever the result. */
struct key_finding {
    struct keyring *keyring;
    struct keyring
        *branch;       /* keys that the passphrase also gets, and that do not follow; or NULL */
    int64_t latest_ms; /* the date of the latest snapshot that `keyring` vouches for */
    struct keyslots opened; /* the slots among which the passphrase opened one */
    unsigned slot;
    struct slot_half half;
    uint64_t memory_needed;
};

/*
 * Prefers a slot whose keys made the record of the arrival `witness`, and follows the rotations
 * from there. Fails as keyslots_open does.
 */
int key_trail_follow(const struct key_trail *trail, size_t witness,
                     const struct passphrase *passphrase, struct key_finding *finding);

#endif
