/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The only way to the mounted versions for anyone but root: a read-only FUSE filesystem that takes
 * every request through the gate. No mode or ACL could ask for both the old rights and the present.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_VERSION_VIEW_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_VERSION_VIEW_H

#include "admin/fileserver/share/version_gate.h"
#include "common/problem.h"

/* Its two folders, which hold the same versions under their two names. */
#define VIEW_BY_GMT "gmt"
#define VIEW_BY_LOCAL_TIME "local"

struct view_plan {
    const char *view;     /* where to mount it */
    const char *versions; /* the directory of their mounts */
    struct version_gate gate;
};

/* Serves from threads of its own until the process ends, and the plan must last as long. */
int version_view_start(const struct view_plan *plan, struct problem *problem);

#endif
