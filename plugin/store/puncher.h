/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives empty groups back to the host: after ten minutes, or sooner if it is short of space. */
#ifndef REDOUBT_STORE_PUNCHER_H
#define REDOUBT_STORE_PUNCHER_H

#include "store/volume_state.h"

/* Picks such groups and takes their leaves away. For a freeze, just before the bitmap is finalized.
 */
void puncher_drop_groups(struct volume *volume);

/* Punches one of them, once that is durable. False if there was none. */
bool puncher_step(struct volume *volume);

/* If the host is short, asks for a checkpoint that gives it what can be spared. */
void puncher_relieve_host(struct volume *volume);

/* Gives back all that can be spared, since a closed volume sweeps no more. May wait. */
void puncher_finish(struct volume *volume);

#endif
