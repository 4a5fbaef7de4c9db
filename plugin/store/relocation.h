/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A node's second copy is written far from the start, but a volume grows past it. So whenever the
 * far area has moved, background work has those nodes of the catalog and the heads written again
 * that are left behind. A snapshot's nodes cannot move: other versions may refer to them.
 */
#ifndef REDOUBT_STORE_RELOCATION_H
#define REDOUBT_STORE_RELOCATION_H

#include "store/volume_state.h"

void relocation_begin(struct volume *volume);

/* False if there was nothing to do, or no room to do it. */
bool relocation_step(struct volume *volume);

#endif
