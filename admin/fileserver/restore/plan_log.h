/* SPDX-License-Identifier: BSD-3-Clause */
/* Enters a restore in the volume's log, by numbers alone. */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_PLAN_LOG_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_PLAN_LOG_H

#include "admin/fileserver/restore/plan.h"

/* `error` is that of plan_apply. The files are back either way, so a failure is only a notice. */
void plan_log(const struct plan *plan, int error);

#endif
