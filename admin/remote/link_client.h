/* SPDX-License-Identifier: BSD-3-Clause */
/* The calling end of a link. It trusts nothing that comes back. Use it through remote/peer.h. */
#ifndef REDOUBT_ADMIN_REMOTE_LINK_CLIENT_H
#define REDOUBT_ADMIN_REMOTE_LINK_CLIENT_H

#include "control/client.h"

struct remote_link;

/*
 * Runs `command` and greets what answers on it. Of `callbacks` it uses notice, progress and
 * cancelled. A link that is `shared` may still have an earlier session's far end waiting on it.
 */
int remote_link_open(const char *const *command, const struct control_options *callbacks,
                     uint64_t timeout_ms, bool shared, struct remote_link **opened,
                     struct problem *problem);
int remote_link_send(struct remote_link *link, const struct control_request *request,
                     json_t **result, struct problem *problem);
int remote_link_close(struct remote_link *link, struct problem *problem); /* takes NULL */

#endif
