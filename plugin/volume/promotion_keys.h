/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The keys of a replica that is to become a primary. A sender may have planted slots, revived
 * removed ones, or know the master key. docs/internals/rotation.md has the rules.
 */
#ifndef REDOUBT_VOLUME_PROMOTION_KEYS_H
#define REDOUBT_VOLUME_PROMOTION_KEYS_H

#include "store/api/transfer.h"

struct promotion_keys {
    struct keyring *keyring; /* to open the replica with */
    struct primary_keys primary;

    bool slots_dropped;
    bool rotated;
    unsigned unreached; /* received snapshots under keys that the passphrase does not lead to */
    unsigned outlasted; /* the volume's own, from after their key was retired elsewhere */
};

/*
 * Nothing may be arriving. Keys that are in doubt must be `accepted`. Start `keys` as {0}; its
 * keyring and links are the caller's to free, whatever the result.
 */
int promotion_keys_make(struct volume *volume, const struct version_info *snapshot,
                        const struct passphrase *passphrase, bool accepted,
                        struct promotion_keys *keys, struct problem *problem);

#endif
