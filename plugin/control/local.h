/* SPDX-License-Identifier: BSD-3-Clause */
/* A volume that no server holds, opened by a client with no more than its operations need. */
#ifndef REDOUBT_CONTROL_LOCAL_H
#define REDOUBT_CONTROL_LOCAL_H

#include "control/client.h"

/* Start it with a path and options, which must outlive it, and zeros. */
struct local_volume {
    const char *path;
    const struct control_options *options;
    struct open_volume *opened; /* NULL unless the lock is held */
    bool exclusive, replica;
};

/* Holds the lock in the way that an operation's `needs` call for. -EWOULDBLOCK if it is taken. */
int local_lock(struct local_volume *local, unsigned needs, struct problem *problem);

/* Opens the locked volume, with its key if `needs` call for that. */
int local_open(struct local_volume *local, unsigned needs, struct problem *problem);

/* Closes the volume and lets go of the lock, if it is held. */
int local_release(struct local_volume *local, struct problem *problem);

#endif
