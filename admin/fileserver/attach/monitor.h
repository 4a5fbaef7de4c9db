/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The process beside each writable mount. It fits the filesystem's size and free space to the
 * volume's, and tells the server of lost writes. No request passes through it, so it can wait for
 * the filesystem.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_MONITOR_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_MONITOR_H

#include "admin/fileserver/attach/filesystem.h"

/* Forks, so only while no other thread runs. Size and free space are right by the time it returns.
 */
int monitor_start(const struct run_state *state, const struct filesystem *filesystem,
                  const char *mountpoint, struct problem *problem);
void monitor_stop(const struct run_state *state);

#endif
