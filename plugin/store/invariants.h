/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What must hold of an open volume whenever its lock is free. A breach is a bug, and going on could
 * write it to the disk, so it ends the process. That is a crash, which loses nothing flushed.
 */
#ifndef REDOUBT_STORE_INVARIANTS_H
#define REDOUBT_STORE_INVARIANTS_H

#include "store/volume_state.h"

/* With the lock held. Takes no time to speak of, and nothing on the disk can make it fail. */
void invariants_assert(const struct volume *volume);

/*
 * Without the lock. Also counts afresh all that the volume keeps a sum of, and returns the name of
 * one that is wrong, or NULL. It reads nothing, but takes long and trusts the disk, so is for
 * tests.
 */
const char *invariants_recount(struct volume *volume);

#endif
