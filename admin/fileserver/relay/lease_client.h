/* SPDX-License-Identifier: BSD-3-Clause */
/* The attachment's side of the lease sector. */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_LEASE_CLIENT_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_LEASE_CLIENT_H

#include "admin/fileserver/relay/board.h"
#include "admin/fileserver/relay/export.h"

/* On a connection that was made `by_lease`. Both fail as request_send does. */
int lease_send(struct nbd_handle *nbd, const struct lease_message *message, uint32_t flags,
               const struct board *board);
int lease_ask(struct nbd_handle *nbd, struct lease_report *report, const struct board *board);

/* What is left to say about an attachment whose own connections may be gone. */
struct lease_news {
    struct export_identity identity;
    uint64_t writer;
    enum loss_cause loss;
    bool ended;
};

/*
 * Says it on a new connection, within a few seconds. Succeeds without a word if the export is
 * another by now: whoever rolls a volume back means to give up its latest writes.
 */
int lease_tell(const char *uri, const struct lease_news *news, struct problem *problem);

#endif
