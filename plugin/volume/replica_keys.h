/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finds a replica's key. Its own slots are whatever the last sender gave it: they may be rubbish,
 * or open to another key. So the slots that came with its snapshots are tried too, and a key counts
 * as right once it authenticates a snapshot.
 */
#ifndef REDOUBT_VOLUME_REPLICA_KEYS_H
#define REDOUBT_VOLUME_REPLICA_KEYS_H

#include "store/api/versions.h"

/*
 * Prefers the key of the oldest snapshot, which no later sender can have chosen. Returns as
 * keyslots_unlock does. `opened`, unless NULL, gets the slots that the passphrase opened.
 */
int replica_unlock(struct volume *volume, const struct passphrase *passphrase,
                   struct keyring **keyring, struct keyslots *opened, uint64_t *memory_needed);

/* The same, preferring the key of `snapshot`. */
int replica_unlock_for(struct volume *volume, struct version_id snapshot,
                       const struct passphrase *passphrase, struct keyring **keyring,
                       struct keyslots *opened, uint64_t *memory_needed);

/* The slots that came with a snapshot and, in their unused places, the replica's newer ones. */
int replica_slots_to_send(struct volume *volume, struct version_id snapshot,
                          struct keyslots *keyslots);

/*
 * Thins the slots that opened to those that a promotion may adopt. The passphrase has proven only
 * `opened_slot`; any other stays if it came with the snapshot and the replica has it still.
 */
int replica_slots_to_keep(struct volume *volume, struct version_id snapshot, unsigned opened_slot,
                          struct keyslots *keyslots, bool *dropped);

#endif
