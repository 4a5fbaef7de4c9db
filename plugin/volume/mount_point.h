/* SPDX-License-Identifier: BSD-3-Clause */
/* Which filesystem a file is on, or would be on. NULL for a device, an image or a missing folder.
 */
#ifndef REDOUBT_VOLUME_MOUNT_POINT_H
#define REDOUBT_VOLUME_MOUNT_POINT_H

#include <jansson.h>
#include <stdbool.h>

/* To be freed. A bind mount within one filesystem, as a systemd unit makes, does not count. */
char *mount_point_of(const char *path);

/* Whether `inner` lies below `outer`. Both are absolute, and free of symbolic links. */
bool path_is_below(const char *inner, const char *outer);

/* To be freed: the mount point above the file that /etc/fstab lists, but where nothing is mounted.
 */
char *mount_point_left_bare(const char *path);

/* A string that two running processes share exactly if their files are on one filesystem. */
json_t *filesystem_token(const char *path);

#endif
