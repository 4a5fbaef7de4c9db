/* SPDX-License-Identifier: BSD-3-Clause */
/* Has an attachment's device, partition and filesystem follow a volume that has grown. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_EXPANSION_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_EXPANSION_H

#include "admin/fileserver/attach/filesystem.h"
#include "admin/fileserver/relay/board.h"

bool volume_has_grown(const struct board *board); /* ever */

/*
 * Waits for the filesystem, and keeps it in use meanwhile. Gives a notice if it grew, or if it is
 * to stay as it is. After an error, all is still sound and it can be called again.
 */
int expand_attachment(const struct run_state *state, const struct filesystem *filesystem,
                      const char *mountpoint, const struct board *board, struct problem *problem);

#endif
