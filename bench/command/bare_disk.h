/* SPDX-License-Identifier: BSD-3-Clause */
/* What an admin would use instead of Redoubt: a loop device with direct I/O over a plain file. */
#ifndef REDOUBT_BENCH_COMMAND_BARE_DISK_H
#define REDOUBT_BENCH_COMMAND_BARE_DISK_H

#include "admin/fileserver/attach/filesystem.h"
#include "bench/command/scratch.h"

#define BARE_DISK "bare-disk" /* what reports call it */

struct bare_disk {
    char *image, *device;
    int fd; /* of the device, which frees itself once this is closed and it is unmounted */
};

/* Makes a sparse file, and formats it as `attach --mkfs` would. Close it even after a failure. */
int bare_disk_open(struct bare_disk *disk, const struct scratch *scratch, uint64_t size,
                   const struct filesystem *filesystem, struct problem *problem);
void bare_disk_close(struct bare_disk *disk); /* takes one that is all zeros */

/* With the options of `attach`. */
int bare_disk_mount(const struct bare_disk *disk, const struct filesystem *filesystem,
                    const char *mountpoint, struct problem *problem);
int bare_disk_unmount(const char *mountpoint, struct problem *problem);

#endif
