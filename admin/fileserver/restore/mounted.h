/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A mounted directory as a tree. It follows no symbolic link, enters no other mount, opens no FIFO
 * or device, and changes no file's time of access.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_MOUNTED_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_MOUNTED_H

#include "admin/fileserver/restore/inode.h"

int mounted_tree_open(const char *directory, struct tree **tree);

/* Each of these takes only a tree from above. */
int mounted_root(const struct tree *tree);             /* an open folder, which stays its own */
int mounted_find(struct tree *tree, const char *path); /* as inode_find */
int mounted_open_file(struct tree *tree, const char *path); /* as inode_open, for reading */
uint64_t mounted_failures(const struct tree *tree);         /* calls that its disk has failed */

#endif
