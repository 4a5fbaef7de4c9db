/* SPDX-License-Identifier: BSD-3-Clause */
/* Exact copies of files of any type, which are given as inode.h holds them. */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_COPY_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_COPY_H

#include "admin/fileserver/restore/inode.h"

/*
 * With owner, mode, times, ACLs, attributes, holes, and all flags but INODE_LOCKS; a folder comes
 * empty. Only root may reach `folder`, which must have no default ACL and no flags. A failure
 * leaves nothing behind.
 */
int copy_make(int original, int folder, const char *name);

int copy_times(const struct file_status *original, int inode);

/* In all but the time of access and the project. False if either cannot be read. */
bool copy_matches(int original, int other);

#endif
