/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a command finds the control socket from the volume's path alone.
 *
 * The socket has a random name in the abstract namespace. Once it is bound, the server publishes
 * that name and its own user id as the start and length of a write lock on the volume, far past
 * its end. Only someone who can write the volume can take such a lock, so nobody else can pose as
 * the server; the lock belongs to the inode, so any path to it will do; and both lock and socket
 * end with the process, so nothing goes stale.
 */
#ifndef REDOUBT_CONTROL_BEACON_H
#define REDOUBT_CONTROL_BEACON_H

#include "store/problem.h"

#include <stdbool.h>

/* Returns a listening socket. `volume_fd` is open for writing and carries the lock. */
int beacon_listen(int volume_fd, struct problem *problem);
void beacon_withdraw(int volume_fd);

bool beacon_is_lit(const char *path);

/* Returns a socket connected to the volume's server, or -ENOTCONN if there is none. */
int beacon_connect(const char *path, struct problem *problem);

#endif
