/* SPDX-License-Identifier: BSD-3-Clause */
/* The volume's memo, of which each user has a part. docs/internals/format.md lists them. */
#ifndef REDOUBT_VOLUME_MEMO_H
#define REDOUBT_VOLUME_MEMO_H

#include "store/api/volume.h"

void memo_read(struct volume *volume, size_t offset, uint8_t *part, size_t length);

/* Costs a checkpoint, unless nothing changes. Hold open_volume_lock_changes. */
int memo_write(struct volume *volume, size_t offset, const uint8_t *part, size_t length,
               struct problem *problem);

#endif
