/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The process that writes a mount's dirty data out about once a second. Left alone, the kernel
 * commits a deletion half a minute before the data that replaced it, and snapshots hold neither.
 * It is apart from the monitor, since a sync can wait for as long as the volume is full or away.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_SYNCER_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_SYNCER_H

#include "admin/fileserver/attach/run_state.h"

/* Forks, so only while no other thread runs. */
int syncer_start(const struct run_state *state, const char *mountpoint, struct problem *problem);
void syncer_stop(const struct run_state *state);

/*
 * Waits for a sync that is under way, and until its failure is among the losses: the kernel tells
 * no later sync of it. No other begins while the mount is read-only.
 */
void syncer_await(const struct run_state *state);

#endif
