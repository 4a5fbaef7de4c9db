/* SPDX-License-Identifier: BSD-3-Clause */
/* The room that is left on the filesystem which holds the volume, and what follows from it. */
#ifndef REDOUBT_STORE_HOST_H
#define REDOUBT_STORE_HOST_H

#include "store/volume_state.h"

/* Asks the host now and then, since nobody tells when it runs short or has room again. May wait. */
void host_watch(struct volume *volume);
/* The same, at once. */
void host_look(struct volume *volume);

/* What clients' writes can still take, with a host that has so much room. */
uint64_t host_room_for_writes(const struct volume *volume, uint64_t host_bytes);

/* The rest need no lock. */

/* Whether even a write to allocated pages takes room from the host. */
bool host_copies_on_write(const struct volume *volume);
/* To be called when such a write was refused, as one is after a reflink or a host's snapshot. */
void host_note_refusal(struct volume *volume);
/* -ENOSPC if clients must leave what a host that copies on write still has to checkpoints. */
int host_admit_write(struct volume *volume);

#endif
