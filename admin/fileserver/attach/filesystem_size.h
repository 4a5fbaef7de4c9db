/* SPDX-License-Identifier: BSD-3-Clause */
/* Measuring and growing a filesystem while it is mounted. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_FILESYSTEM_SIZE_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_FILESYSTEM_SIZE_H

#include "admin/fileserver/attach/filesystem.h"

#include <stdint.h>

struct mounted_filesystem {
    const struct filesystem *filesystem;
    const char *mountpoint, *device;
    int root_fd, device_fd;
};

/* How far it reaches on its device, which is more than `df` shows. */
int filesystem_measure(const struct mounted_filesystem *mounted, uint64_t *bytes,
                       struct problem *problem);

/* These need a `grower`. The first finds what can be known before anything is changed. */
int filesystem_check_growable(const struct mounted_filesystem *mounted, struct problem *problem);
int filesystem_grow(const struct mounted_filesystem *mounted, struct problem *problem);
char *filesystem_grow_command(const struct mounted_filesystem *mounted); /* for people */

#endif
