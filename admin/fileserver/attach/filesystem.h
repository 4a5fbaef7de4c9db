/* SPDX-License-Identifier: BSD-3-Clause */
/* The filesystems that can be attached: recognising, making and mounting them. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_FILESYSTEM_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_FILESYSTEM_H

#include "admin/fileserver/attach/run_state.h"

/* The kernel driver's way to keep free space from being used. */
enum reserve_kind {
    RESERVE_EXT4,
    RESERVE_XFS,
    RESERVE_F2FS,
    RESERVE_NONE,
};

struct filesystem {
    const char *name;
    const char *const *mkfs; /* the command up to the device; NULL if we only mount it */
    const char *options;     /* for mounting a volume; NULL if only snapshots are */
    const char *snapshot_options;
    enum reserve_kind reserve;
    const char *grower; /* the program; NULL if it cannot grow while mounted */
};

const struct filesystem *filesystem_named(const char *name); /* or NULL */

int filesystem_make(const struct filesystem *filesystem, const char *device,
                    struct problem *problem);

/* `extra_options` may be NULL. */
int filesystem_mount(const struct filesystem *filesystem, const char *device,
                     const char *mountpoint, bool read_only, const char *extra_options,
                     struct problem *problem);

/* The source of the topmost mount there, or empty. Never touches the filesystem itself. */
char *mounted_at(const char *mountpoint);

#endif
