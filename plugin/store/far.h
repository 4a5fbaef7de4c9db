/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The far area lets a volume open after the start of its backing store was overwritten. It holds a
 * superblock and the upper nodes of the bitmap, whose own places are fixed and at that start. As
 * the volume grows, it moves so as to stay in the last third.
 */
#ifndef REDOUBT_STORE_FAR_H
#define REDOUBT_STORE_FAR_H

#include "store/volume_state.h"

/* For a freeze, before the bitmap is finalized: makes or moves the area if that is due and
 * possible.
 */
void far_place(struct volume *volume);
/* For a freeze, after the bitmap is finalized. */
void far_copy_bitmap(struct volume *volume);
/* For the checkpoint's nodes. Called without the lock. */
int far_write_bitmap(struct volume *volume);

/* For a volume that was just opened: takes from the area what the bitmap has lost. */
void far_restore_bitmap(struct volume *volume);

/*
 * For a volume that was opened from its far area. A cut may have torn the superblock of the next
 * area, which only the lost start named. What is left of it can be no more than its key slots, so
 * this zeroes every free place where it could be.
 */
int far_wipe_later_places(struct volume *volume);

#endif
