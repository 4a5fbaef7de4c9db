/* SPDX-License-Identifier: BSD-3-Clause */
/* An export mounted on a directory: relay, block device and filesystem, in that order. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_ATTACHMENT_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_ATTACHMENT_H

#include "admin/fileserver/attach/device.h"
#include "admin/fileserver/attach/filesystem.h"

struct attach_plan {
    struct bridge_plan bridge;
    enum device_driver driver;
    const struct filesystem *format; /* unless NULL, made on the export, which must be blank */
    uint64_t partition;              /* its number; 0 for the whole disk or the only one */
    const char *mount_options;       /* may be NULL */
};

struct attachment {
    char *mountpoint;       /* absolute, without symbolic links */
    struct run_state state; /* locked while open */
};

/* Creates the directory if need be. On failure, undoes every step. On success, leaves it locked. */
int attachment_create(const struct attach_plan *plan, const char *mountpoint,
                      struct attachment *attachment, struct problem *problem);

/* -ENOENT unless there is one, or the remains of one. */
int attachment_open(const char *mountpoint, struct attachment *attachment, struct problem *problem);

/* Whether there is one at that resolved path. It neither locks it, nor asks its filesystem. */
bool attachment_peek(const char *mountpoint, struct attachment *attachment);

/* Due after each of those three, even if it failed. */
void attachment_close(struct attachment *attachment);
void attachment_unlock(struct attachment *attachment); /* it can still be looked at */

bool attachment_is_mounted(const struct attachment *attachment);
bool attachment_is_read_only(const struct attachment *attachment);
char *attachment_uri(const struct attachment *attachment);
struct export_identity attachment_identity(const struct attachment *attachment);
const struct filesystem *attachment_filesystem(const struct attachment *attachment);

/* -EBUSY if something keeps it from being unmounted. */
int attachment_check_unused(const struct attachment *attachment, struct problem *problem);

/*
 * Taking it down has two steps, which give -EBUSY and can be tried again while something uses it.
 * `force` cuts such users off, and is for read-only attachments. Neither waits for a dead server,
 * or for room.
 */
int attachment_unmount(const struct attachment *attachment, bool force, struct problem *problem);
/* Unlocks it on success. `loss` is NULL only where no save can have been lost. */
int attachment_remove(struct attachment *attachment, bool force, enum loss_cause *loss,
                      struct problem *problem);

#endif
