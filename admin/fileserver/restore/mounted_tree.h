/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A mounted directory as a tree. It follows no symbolic link, enters no other mount, opens no FIFO
 * or device, and changes no file's time of access.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_MOUNTED_TREE_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_MOUNTED_TREE_H

#include "admin/fileserver/restore/inode.h"

int mounted_tree_open(const char *directory, struct file_tree **tree);

/* Each of these takes only a tree from above. */
int mounted_root(const struct file_tree *tree); /* an open folder, which stays its own */
int mounted_find(struct file_tree *tree, const char *path);      /* as inode_find */
int mounted_open_file(struct file_tree *tree, const char *path); /* as inode_open, for reading */
uint64_t mounted_failures(const struct file_tree *tree); /* calls that its disk has failed */

#endif
