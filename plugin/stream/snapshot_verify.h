/* SPDX-License-Identifier: BSD-3-Clause */
/* Proving with the key that one snapshot is whole and is what its maker sealed. */
#ifndef REDOUBT_STREAM_SNAPSHOT_VERIFY_H
#define REDOUBT_STREAM_SNAPSHOT_VERIFY_H

#include "store/api/versions.h"
#include "volume/progress.h"

/*
 * Checks the snapshot's own MAC, its map and the tag of each of its blocks. -EBADMSG at the first
 * that fails, with its place in `problem`.
 */
int snapshot_verify(struct volume *volume, struct version_id snapshot,
                    const struct progress *progress, struct problem *problem);

#endif
