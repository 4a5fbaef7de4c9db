/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The process that follows the rights of a share's top folders, and serves the view of its old
 * versions. It is not a thread of the follower, which reads that view for the antivirus: killed at
 * that moment, it would wait for itself for ever.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_FOLDER_WATCH_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_FOLDER_WATCH_H

#include "admin/fileserver/attach/attachment.h"

char *folder_watch_view(const char *mountpoint);

struct watch_plan {
    const char *rights_file;
    bool has_versions;
};

/* Returns when every folder has been seen to and the view is mounted. Does nothing if it runs. */
int folder_watch_start(const struct attachment *attachment, const struct watch_plan *plan,
                       struct problem *problem);
void folder_watch_stop(const struct attachment *attachment);
bool folder_watch_is_ready(const struct attachment *attachment);

/* Stops it, and until it is allowed again folder_watch_start does nothing, in any process. */
void folder_watch_pause(const struct attachment *attachment);
void folder_watch_allow(const struct attachment *attachment);

#endif
