/* SPDX-License-Identifier: BSD-3-Clause */
/* Frees the space of hidden versions, one at a time and a little at a time. */
#ifndef REDOUBT_STORE_REAPER_H
#define REDOUBT_STORE_REAPER_H

#include "store/volume_state.h"

/* Takes a step, if there is one to take. May wait. */
bool reaper_step(struct volume *volume);

#endif
