/* SPDX-License-Identifier: BSD-3-Clause */
/* A block device on a bridge: the kernel's nbd driver, or else a loop device on a FUSE file. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_DEVICE_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_DEVICE_H

#include "admin/fileserver/attach/bridge.h"
#include "admin/fileserver/attach/disk_layout.h"

enum device_driver {
    DRIVER_BEST,
    DRIVER_NBD,
    DRIVER_FUSE
};

/* Sets `as_socket`, before the bridge is started. */
int device_choose(enum device_driver driver, struct bridge_plan *plan, struct problem *problem);

/* All three return a descriptor of the device, to be held until it is mounted, or a negative errno.
 */
int device_connect(const struct run_state *state, const struct bridge_plan *plan,
                   struct problem *problem);
/* Has a partition take the place of what device_connect gave, which is closed afterwards. */
int device_narrow(const struct run_state *state, const struct disk_part *part,
                  struct problem *problem);
int device_loop_over(int file, const struct disk_part *part, char **device,
                     struct problem *problem);

char *device_path(const struct run_state *state);      /* empty if there is none */
char *device_disk_path(const struct run_state *state); /* a device or a file, for the whole disk */
unsigned device_partition(const struct run_state *state); /* its number, or 0 */

/* To the size that bridge_status gives. A partition stays as it is, until the second call. */
int device_grow(const struct run_state *state, uint64_t size, struct problem *problem);
int device_grow_partition(const struct run_state *state, const struct disk_part *part,
                          struct problem *problem);

/* -EBUSY while it is mounted anywhere, unless `force`. */
int device_disconnect(const struct run_state *state, bool force, struct problem *problem);

/* Whether it is an nbd device, and something other than device_disconnect has let it go. */
bool device_was_disconnected(const struct run_state *state);

#endif
