/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What has not changed during a stretch of history. A file's time of change only advances, so one
 * that is the same at both ends was the same in between. A folder is quiet if it is and all below
 * it is. That takes no more than two mounts, where the storage host would ask which blocks differ.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_QUIET_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_QUIET_H

#include "snapshotter/files/trees/file_walk.h"

struct quiet {
    GHashTable *ids; /* a folder stands for all below it */
    GArray *added;   /* the same, in their order */
};

struct quiet quiet_new(void);
void quiet_clear(struct quiet *quiet);

/* Narrows it to a stretch within the present one. Whatever cannot be read is not quiet. */
void quiet_narrow(struct quiet *quiet, struct file_tree *old, struct file_tree *new);

/* Goes back to the wider stretch at which `added` had that length. */
void quiet_widen(struct quiet *quiet, unsigned length);

#endif
