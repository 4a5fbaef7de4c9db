/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who may take space. Every change is admitted with its worst case, so a checkpoint never runs
 * short; and each kind of change stops at a floor that leaves room for the more urgent kinds.
 */
#ifndef REDOUBT_STORE_RESERVE_H
#define REDOUBT_STORE_RESERVE_H

#include "store/volume_state.h"

enum urgency {
    URGENCY_WRITE,
    URGENCY_TRIM, /* and snapshots: like writes, a file server can ask for them */
    URGENCY_CLONE,
    URGENCY_ROLLBACK,
    URGENCY_ESSENTIAL, /* changes that add no record: deleting, locking, resizing */
};

/* The pages that must stay available after a change, beyond those promised to others. */
uint64_t reserve_floor(const struct volume *volume, enum urgency urgency);
/* What the next checkpoint may need for the changes admitted so far. */
uint64_t reserve_committed(const struct volume *volume);

/* Whether `pages` fit now, asking the host for room if need be. -ENOSPC if not. */
int reserve_check(struct volume *volume, enum urgency urgency, uint64_t pages);
/* Whether background work may take `pages` now, and leave clients as much as the recovery reserve.
 */
bool reserve_can_spare(struct volume *volume, uint64_t pages);
/* Whether the largest write fits. */
bool reserve_has_room(struct volume *volume);

/*
 * Waits until `pages` fit and there is memory for more dirty nodes, helping with checkpoints and
 * deletions meanwhile. -ENOSPC once nothing is left that could free space.
 */
int reserve_wait(struct volume *volume, enum urgency urgency, uint64_t pages);

/* The size of the recovery reserve for a volume. */
uint32_t reserve_recovery_pages(uint64_t size, uint64_t capacity);
/* Takes released recovery space back, once the volume can spare it twice over. */
void reserve_restore(struct volume *volume);

#endif
