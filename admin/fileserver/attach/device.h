/* SPDX-License-Identifier: BSD-3-Clause */
/* A block device on a bridge: the kernel's nbd driver, or else a loop device on a FUSE file. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_DEVICE_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_DEVICE_H

#include "admin/fileserver/attach/bridge.h"

enum device_driver {
    DRIVER_BEST,
    DRIVER_NBD,
    DRIVER_FUSE
};

/* Sets `as_socket`, before the bridge is started. */
int device_choose(enum device_driver driver, struct bridge_plan *plan, struct problem *problem);

/* Both return a descriptor of the device, to be held until it is mounted, or a negative errno. */
int device_connect(const struct run_state *state, const struct bridge_plan *plan,
                   struct problem *problem);
int device_loop_over(int file, char **device, struct problem *problem);

char *device_path(const struct run_state *state); /* empty if there is none */

/* -EBUSY while it is mounted anywhere, unless `force`. */
int device_disconnect(const struct run_state *state, bool force, struct problem *problem);

/* Whether it is an nbd device, and something other than device_disconnect has let it go. */
bool device_was_disconnected(const struct run_state *state);

#endif
