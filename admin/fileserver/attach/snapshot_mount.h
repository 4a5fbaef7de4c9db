/* SPDX-License-Identifier: BSD-3-Clause */
/* Snapshots of an attached volume, mounted read-only to be looked into. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_SNAPSHOT_MOUNT_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_SNAPSHOT_MOUNT_H

#include "common/problem.h"

#include <stdbool.h>

/*
 * `uri` and `partition` are the attachment's, and `mountpoint` is absolute. -EMEDIUMTYPE if it was
 * taken before the volume was formatted.
 */
int snapshot_mount(const char *uri, unsigned partition, const char *export_name,
                   const char *mountpoint, struct problem *problem);
bool snapshot_mount_works(const char *mountpoint);

/* By force: the snapshot may be gone, and whoever has a file of it open loses no work. */
void snapshot_unmount(const char *mountpoint);

/* All in that directory whose names begin with @, and then their relay. Due after any mount. */
void snapshot_unmount_all(const char *directory);

#endif
