/* SPDX-License-Identifier: BSD-3-Clause */
/* A shared attachment has a follower: the process that keeps its Previous Versions current. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_SHARING_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_SHARING_H

#include "admin/fileserver/attach/attachment.h"
#include "admin/fileserver/share/samba.h"

/* Notes the share and its follower in the attachment's state. */
int sharing_record(const struct attachment *attachment, const struct samba_share *share,
                   pid_t follower, struct problem *problem);

/* Free `share` whatever the answer. */
bool sharing_recorded(const struct attachment *attachment, struct samba_share *share);

/* Withdraws the share and lets go of its folders. Says whether there was one to resume. */
bool sharing_pause(const struct attachment *attachment);
void sharing_resume(const struct attachment *attachment);

/* Ends the follower, and does its clearing up if it could not. The section stays in smb.conf. */
void sharing_stop(const struct attachment *attachment);

#endif
