/* SPDX-License-Identifier: BSD-3-Clause */
/* The requests of a relay to its server, which outlast a restart of it and a lack of room. */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_UPSTREAM_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_UPSTREAM_H

#include "admin/fileserver/relay/board.h"
#include "admin/fileserver/relay/relay_session.h"
#include "admin/fileserver/relay/request.h"

struct upstream_options {
    struct export_address address;
    struct buffers *buffers; /* requests need not lie in them, but are faster if they do */
    unsigned connections;
    uint64_t patience_ms; /* how long an outage may last */
    const char *board_file;
};

struct upstream;

/* What `options` points to must outlive it. Later messages go to stderr. */
int upstream_open(const struct upstream_options *options, struct upstream **upstream,
                  struct problem *problem);
const struct export_traits *upstream_traits(const struct upstream *upstream);
bool upstream_shares_buffers(const struct upstream *upstream); /* with its server, for now */

/* Starts the thread that reconnects: once, after any fork and before any request. */
int upstream_start(struct upstream *upstream);

/* From any thread. Waits through an outage, and for room. After giving up, all get -EIO. */
int upstream_request(struct upstream *upstream, const struct nbd_request *request);

/* Flushes first. No request may be under way. */
void upstream_close(struct upstream *upstream);

#endif
