/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives groups that have long been empty back to the host. */
#ifndef REDOUBT_STORE_PUNCHER_H
#define REDOUBT_STORE_PUNCHER_H

#include "store/state.h"

/* Picks such groups and takes their leaves away. For a freeze, just before the bitmap is sealed. */
void puncher_drop_groups(struct volume *volume);

/* Punches one of them, once that is durable. False if there was none. */
bool puncher_step(struct volume *volume);

#endif
