/* SPDX-License-Identifier: BSD-3-Clause */
/* The control socket of one served volume. */
#ifndef REDOUBT_CONTROL_SERVER_H
#define REDOUBT_CONTROL_SERVER_H

#include "volume/open_volume.h"

#define CONTROL_CONNECTIONS_MAX 64
/* For each lowered role, so that a flood from one of them leaves room for the admin. */
#define CONTROL_CONNECTIONS_PER_ROLE 12

struct control_server;

/* Does what may need privileges. Starts no thread, so the process may still fork. */
int control_server_new(struct open_volume *opened, struct control_server **server,
                       struct problem *problem);
int control_server_start(struct control_server *server, struct problem *problem);

/* Waits for calls in progress, which open_volume_begin_stop cuts short, and frees it. Takes NULL.
 */
void control_server_stop(struct control_server *server);

#endif
