/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The last sizes that a volume has grown from. By them an attachment tells a filesystem that once
 * filled the disk from one that was made smaller on purpose, also if it missed the growth.
 */
#ifndef REDOUBT_VOLUME_FORMER_SIZES_H
#define REDOUBT_VOLUME_FORMER_SIZES_H

#include "common/lease_sector.h"
#include "volume/open_volume.h"

void former_sizes_load(struct volume *volume, uint64_t sizes[FORMER_SIZES]);

/* Before it grows, so that nobody sees the new size without it. Takes open_volume_lock_changes. */
int former_sizes_add(struct open_volume *opened, struct volume *volume, uint64_t size,
                     struct problem *problem);

#endif
