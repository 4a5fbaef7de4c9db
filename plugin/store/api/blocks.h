/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The contents of a version. Offsets and lengths are bytes, at any alignment; past the version's
 * size is -EINVAL. Damage is -EIO, and is logged with its offset. A request that fails may have
 * changed some of its blocks, each of them wholly.
 */
#ifndef REDOUBT_STORE_API_BLOCKS_H
#define REDOUBT_STORE_API_BLOCKS_H

#include "store/api/versions.h"

int volume_read(struct volume *volume, struct version_id version, void *buffer, uint64_t length,
                uint64_t offset);
int volume_write(struct volume *volume, struct version_id head, const void *buffer, uint64_t length,
                 uint64_t offset);

/* Leaves holes where whole blocks are covered, and writes zeros at ragged ends. */
int volume_zero(struct volume *volume, struct version_id head, uint64_t length, uint64_t offset);

/* Makes every write that has returned durable, on all heads. */
int volume_flush(struct volume *volume);

/*
 * A lease is set like a block is written, and also on a full volume. A crash keeps it only with
 * every write that had returned before it, and keeps no later write without it.
 */
int volume_set_lease(struct volume *volume, struct version_id id, struct lease lease);
int volume_get_lease(struct volume *volume, struct version_id id, struct lease *lease);

/*
 * While a head has a lease, so much of the volume's room is for such heads alone. A filesystem that
 * has stopped taking new files still has to write its journal, or all that touches it hangs.
 */
uint64_t volume_lease_cushion_bytes(struct volume *volume);

/*
 * Says whether `offset` is in a hole, and for how far that is known to go on: at least one byte,
 * at most `length`. The next extent may be of the same kind.
 */
int volume_extent(struct volume *volume, struct version_id version, uint64_t length,
                  uint64_t offset, uint64_t *extent_length, bool *hole);

#endif
