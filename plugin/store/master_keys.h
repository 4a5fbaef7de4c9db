/* SPDX-License-Identifier: BSD-3-Clause */
/* What opening a volume does about its keys. The rest is in api/rotation.h. */
#ifndef REDOUBT_STORE_MASTER_KEYS_H
#define REDOUBT_STORE_MASTER_KEYS_H

#include "store/volume_state.h"

/* Follows the links, once the catalog is loaded. */
int master_keys_load(struct volume *volume);

/* Enters the half of the slot that gave the key, for the next checkpoint to store. */
void master_keys_enter_presented(struct volume *volume);

#endif
