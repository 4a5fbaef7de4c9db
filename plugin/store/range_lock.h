/* SPDX-License-Identifier: BSD-3-Clause */
/* Range locks make overlapping changes to a head take turns. Called with the lock held. */
#ifndef REDOUBT_STORE_RANGE_LOCK_H
#define REDOUBT_STORE_RANGE_LOCK_H

#include "store/volume_state.h"

/* Range locks are granted in the order of their making. range_lock_take may wait; range_lock_try
 * gives up. */
void range_lock_take(struct volume *volume, struct range_lock *range_lock);
bool range_lock_try(struct volume *volume, struct range_lock *range_lock);
void range_lock_release(struct volume *volume, struct range_lock *range_lock);

#endif
