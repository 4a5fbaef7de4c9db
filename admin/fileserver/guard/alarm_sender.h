/* SPDX-License-Identifier: BSD-3-Clause */
/* Raises the alarm on the storage host from a thread, and keeps trying while that is out of reach.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_ALARM_SENDER_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_ALARM_SENDER_H

#include "admin/remote/peer.h"

struct messenger;

/* `storage` must outlive it. NULL if there is no memory or thread for it. */
struct messenger *messenger_start(const struct peer_options *storage);
void messenger_stop(struct messenger *messenger);

/* Waits up to `patience_ms` for the alarm to be raised. */
void messenger_send(struct messenger *messenger, const char *reason, uint64_t patience_ms);

/* One operation, on a connection of its own. */
int call_storage(const struct peer_options *storage, const char *operation, json_t *arguments,
                 json_t **result, struct problem *problem);

#endif
