/* SPDX-License-Identifier: BSD-3-Clause */
/* Raises the alarm on the storage host from a thread, and keeps trying while that is out of reach.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_ALARM_SENDER_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_ALARM_SENDER_H

#include "admin/remote/peer.h"

struct alarm_sender;

/* `storage` must outlive it. NULL if there is no memory or thread for it. */
struct alarm_sender *alarm_sender_start(const struct peer_options *storage);
void alarm_sender_stop(struct alarm_sender *sender);

enum alarm_news {
    NEWS_RAISES,
    NEWS_ADDS, /* to an alarm that stands, and is dropped if that has ended */
};

/* Waits up to `patience_ms` for it to get through. */
void alarm_sender_send(struct alarm_sender *sender, enum alarm_news news, const char *reason,
                       uint64_t patience_ms);

/* One operation, on a connection of its own. */
int call_storage(const struct peer_options *storage, const char *operation, json_t *arguments,
                 json_t **result, struct problem *problem);

#endif
