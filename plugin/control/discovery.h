/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a command finds the control socket from the volume's path alone.
 *
 * The socket has a random name in the abstract namespace. Once it is bound, the server publishes
 * that name and its own user id as the start and length of a write lock on the volume, far past
 * its end. Only someone who can write the volume can take such a lock, so nobody else can pose as
 * the server; the lock belongs to the inode, so any path to it will do; and both lock and socket
 * end with the process, so nothing goes stale.
 *
 * An image in Ceph has no such locks. There the name and the user id are in the record that its
 * holder keeps in the image's metadata, which counts only while that user listens under that name.
 */
#ifndef REDOUBT_CONTROL_DISCOVERY_H
#define REDOUBT_CONTROL_DISCOVERY_H

#include "common/problem.h"
#include "io/io.h"

#include <stdbool.h>

struct discovery {
    uint64_t token;
    int volume_fd; /* carries the lock; -1 for an image */
};

/* While the process still has its privileges. `io` is the volume's, and open for writing. */
int discovery_prepare(struct discovery *discovery, const char *path, struct io *io,
                      struct problem *problem);
/* Returns a listening socket. */
int discovery_listen(const struct discovery *discovery, struct problem *problem);
void discovery_withdraw(const struct discovery *discovery);
void discovery_close(struct discovery *discovery);

bool discovery_finds_server(const char *path);

/*
 * Returns a socket connected to the volume's server, or -ENOTCONN if there is none. -EAGAIN is for
 * a server whose queue of connections stays full.
 */
int discovery_connect(const char *path, struct problem *problem);

#endif
