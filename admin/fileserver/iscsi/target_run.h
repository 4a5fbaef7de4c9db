/* SPDX-License-Identifier: BSD-3-Clause */
/* A relay's file, a driver on that and the door before it, watched until told to stop. */
#ifndef REDOUBT_ADMIN_FILESERVER_ISCSI_TARGET_RUN_H
#define REDOUBT_ADMIN_FILESERVER_ISCSI_TARGET_RUN_H

#include "admin/fileserver/attach/bridge.h"
#include "admin/fileserver/iscsi/target.h"

/* Chooses a driver if `target` has none. Returns the command's exit status. */
int target_run(const struct bridge_plan *plan, struct target *target);

#endif
