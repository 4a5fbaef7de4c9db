/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A network namespace with nothing but a loopback device, which also has the portal's address.
 * What listens there is out of reach for other hosts, and for other users of this one.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_ISCSI_PRIVATE_NET_H
#define REDOUBT_ADMIN_FILESERVER_ISCSI_PRIVATE_NET_H

#include "common/address.h"
#include "common/problem.h"

struct private_net {
    int outside, inside;
};

/* Leaves the calling thread outside. Call private_net_close even after a failure. */
int private_net_open(const struct endpoint *portal, struct private_net *net,
                     struct problem *problem);
void private_net_close(const struct private_net *net);

/* These move the calling thread, and so the sockets, threads and children that it makes. */
void private_net_enter(const struct private_net *net);
void private_net_leave(const struct private_net *net);

#endif
