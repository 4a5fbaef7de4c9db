/* SPDX-License-Identifier: BSD-3-Clause */
/* Claims make overlapping changes to a head take turns. Called with the lock held. */
#ifndef REDOUBT_STORE_RANGE_LOCK_H
#define REDOUBT_STORE_RANGE_LOCK_H

#include "store/volume_state.h"

/* Claims are granted in the order of their making. claim_begin may wait; claim_try gives up. */
void claim_begin(struct volume *volume, struct claim *claim);
bool claim_try(struct volume *volume, struct claim *claim);
void claim_end(struct volume *volume, struct claim *claim);

#endif
