/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Listens on the portal, and carries each connection to the driver. LIO cannot admit by address,
 * and neither driver can keep to one writer or says whom it refused. A target that a crash leaves
 * in the kernel is out of reach once its door is gone.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_ISCSI_DOOR_H
#define REDOUBT_ADMIN_FILESERVER_ISCSI_DOOR_H

#include "admin/fileserver/iscsi/private_net.h"
#include "admin/fileserver/iscsi/target.h"

/* Takes the port. Initiators wait until door_open. NULL on failure. */
struct door *door_new(const struct target *target, struct problem *problem);
int door_open(struct door *door, const struct private_net *net, struct problem *problem);

/* Hangs up on everybody, and waits for any flush that is under way. Takes NULL. */
void door_free(struct door *door);

#endif
