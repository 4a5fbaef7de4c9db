/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The keys of a replica. Any sender can replace its own slots, but not those that earlier snapshots
 * came with. So unlocking falls back on those, and a key is trusted only once it has vouched for a
 * snapshot.
 */
#ifndef REDOUBT_VOLUME_REPLICA_KEYS_H
#define REDOUBT_VOLUME_REPLICA_KEYS_H

#include "volume/key_trail.h"

/* key_trail_follow, with `snapshot` as the witness, or the oldest if that is none. */
int replica_find_keys(struct volume *volume, struct version_id snapshot,
                      const struct passphrase *passphrase, struct key_finding *finding);

/* For a stream from a replica: the snapshot's slots, and in the free places the replica's own. */
int replica_slots_to_send(struct volume *volume, struct version_id snapshot,
                          struct keyslots *keyslots);

#endif
