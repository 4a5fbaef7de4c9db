/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps a mounted filesystem from promising space that its volume lacks. History and the storage
 * host's other files take room that the filesystem knows nothing of, and once it has accepted a
 * save, that can only wait or be lost. With less free space, the save fails as "disk full" instead.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_FREE_SPACE_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_FREE_SPACE_H

#include "admin/fileserver/attach/filesystem.h"
#include "admin/fileserver/relay/board.h"

struct free_space {
    const struct filesystem *filesystem;
    const char *mountpoint, *device;
    bool on_partition; /* of a block device, which has the queue */
    dev_t device_number;
    uint64_t size;       /* at most */
    uint64_t unit_bytes; /* of the filesystem's reserve */
    uint64_t own_units;  /* what it reserves by itself */
    uint64_t held_bytes; /* what we have added */
    bool exhausted;      /* no save can take any more */
};

/* Just after mounting, before anything else writes. Both paths must outlive `space`. */
int free_space_start(struct free_space *space, const struct filesystem *filesystem,
                     const char *mountpoint, const char *device, struct problem *problem);

/* Follows the room that the relay reports. Returns the milliseconds until the next call is due. */
uint64_t free_space_adjust(struct free_space *space, const struct board *board);

#endif
