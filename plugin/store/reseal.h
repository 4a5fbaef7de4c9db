/* SPDX-License-Identifier: BSD-3-Clause */
/* Moves the head's old blocks to the volume's present cipher. */
#ifndef REDOUBT_STORE_RESEAL_H
#define REDOUBT_STORE_RESEAL_H

#include "store/volume_state.h"

/* Takes a step, unless there is none or it would have to wait for others. May let go of the lock.
 */
bool reseal_in_background(struct volume *volume);

#endif
