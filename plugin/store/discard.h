/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef REDOUBT_STORE_DISCARD_H
#define REDOUBT_STORE_DISCARD_H

#include "store/volume_state.h"

/* Makes holes of any range of blocks, in time that follows what is mapped there. Needs no lock. */
int blocks_discard(struct volume *volume, struct version_id head, uint64_t block, uint64_t count);

#endif
