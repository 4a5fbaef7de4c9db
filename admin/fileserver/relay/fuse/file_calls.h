/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The relay's filesystem, which is one directory. Either it has one file, "disk", or creating a
 * file opens the snapshot of that name until the file is closed.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_FUSE_FILE_CALLS_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_FUSE_FILE_CALLS_H

#define FUSE_USE_VERSION 34

#include "admin/fileserver/relay/fuse/export_file.h"

#include <fuse_lowlevel.h>

struct relay_directory {
    struct upstream_options options;
    struct export_file *only; /* NULL if it is for snapshots */
};

/* Their user data is a struct relay_directory. */
extern const struct fuse_lowlevel_ops file_calls;

#endif
