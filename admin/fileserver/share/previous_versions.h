/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps snapshots of an attached volume mounted, in a directory of root's alone. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_PREVIOUS_VERSIONS_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_PREVIOUS_VERSIONS_H

#include "admin/fileserver/attach/attachment.h"

#define PREVIOUS_VERSIONS_MAX 128

struct previous_versions;

char *previous_versions_directory(const char *mountpoint);

struct previous_versions *previous_versions_new(const struct attachment *attachment, size_t limit);
void previous_versions_free(struct previous_versions *versions); /* leaves them mounted */

/*
 * Mounts and unmounts to match the server's list, and returns how many are mounted. If the list
 * cannot be had, changes nothing. A snapshot that does not mount gets a notice, and is passed over.
 */
int previous_versions_update(struct previous_versions *versions, struct problem *problem);

/* Unmounts all that anyone has mounted for that attachment. */
void previous_versions_clear(const char *mountpoint);

#endif
