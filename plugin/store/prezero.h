/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The host marks what fallocate gave as unwritten, and the first sync of each such page must update
 * the host's own metadata too. So where flushes come every few blocks, the places that the next
 * ones will use are written beforehand, many at once. This only saves time, and its errors are
 * ignored.
 */
#ifndef REDOUBT_STORE_PREZERO_H
#define REDOUBT_STORE_PREZERO_H

#include "store/volume_state.h"

/* For the one thread that is about to write a batch. May wait. */
void prezero_step(struct volume *volume);

#endif
