/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A file of any type, held by an O_PATH descriptor. What is done through that reaches the very file
 * that was looked at, whatever becomes of its name. Errors are negative.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_INODE_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_INODE_H

#include "snapshotter/files/trees/file_tree.h"

#include <linux/fs.h>

void descriptor_close(const int *descriptor); /* unless it is negative */
#define AUTO_CLOSE __attribute__((cleanup(descriptor_close)))

struct inode_path {
    char text[32];
};

/* For calls that take only a path. Following it leads to the inode, even to a symbolic link. */
struct inode_path inode_path(int inode);

/* Follows no symbolic link, and enters no mount. An empty `path` is the folder itself. */
int inode_find(int folder, const char *path);

int inode_status(int inode, struct file_status *status);
int inode_status_at(int folder, const char *path, struct file_status *status);

/* Leaves its time of access alone. -ENOTSUP unless it is a regular file or a folder. */
int inode_open(int inode, int flags);

int inode_attributes(int inode, attribute_visitor *visit, void *context);

/* As `chattr` and `chattr -p` set them. Only regular files and folders have any. */
struct inode_flags {
    uint32_t bits, project;
};

/* With these a file cannot be moved or linked to, so a copy gets them last. */
#define INODE_LOCKS ((uint32_t)(FS_IMMUTABLE_FL | FS_APPEND_FL))

int inode_get_flags(int inode, struct inode_flags *flags);
int inode_set_flags(int inode, struct inode_flags flags);

bool inode_is_open_for_writing(int inode);

/* These take what inode_open gave, and work as the calls of a tree do. */
ssize_t read_fully(int file, void *buffer, size_t length, uint64_t offset);
int find_data(int file, uint64_t offset, struct byte_range *data);

#endif
