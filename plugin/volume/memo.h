/* SPDX-License-Identifier: BSD-3-Clause */
/* The volume's memo, of which each user has a part. docs/internals/format.md lists them. */
#ifndef REDOUBT_VOLUME_MEMO_H
#define REDOUBT_VOLUME_MEMO_H

#include "store/api/volume.h"

/* Where each part starts. The alarm's is the first. */
enum memo_part {
    MEMO_FORMER_SIZES = 600,
    MEMO_READ_BACK = 640,
    MEMO_RESTORE_TESTS = 656,
    MEMO_TERMS = 720,
    MEMO_GROWTH = 768,
    MEMO_FAILED_TESTS = 960,
    MEMO_PIN = 992,
};

void memo_read(struct volume *volume, enum memo_part offset, uint8_t *part, size_t length);

/* Costs a checkpoint, unless nothing changes. Hold open_volume_lock_changes. */
int memo_write(struct volume *volume, enum memo_part offset, const uint8_t *part, size_t length,
               struct problem *problem);

#endif
