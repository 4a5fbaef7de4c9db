/* SPDX-License-Identifier: BSD-3-Clause */
/* An export as a file of fixed size. All but opening and closing is thread-safe. */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_FUSE_EXPORT_FILE_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_FUSE_EXPORT_FILE_H

#include "admin/fileserver/relay/upstream.h"

struct export_file;

enum disk_use {
    DISK_AS_IT_IS,
    DISK_WITH_OVERLAY, /* if it is read-only, it takes writes and throws them away */
    DISK_SNAPSHOT,     /* the same, and a writable one is refused */
};

int export_file_open(const struct upstream_options *options, enum disk_use use,
                     struct export_file **disk, struct problem *problem);
void export_file_close(struct export_file *disk); /* flushes first; takes NULL */

uint64_t export_file_size(const struct export_file *disk);

/* Each of these stays within that size, or gives -EINVAL. */
int export_file_read(struct export_file *disk, void *target, uint32_t length, uint64_t offset);
int export_file_write(struct export_file *disk, const void *source, uint32_t length,
                      uint64_t offset);
int export_file_zero(struct export_file *disk, uint64_t length, uint64_t offset, bool may_trim);
int export_file_flush(struct export_file *disk);

#endif
