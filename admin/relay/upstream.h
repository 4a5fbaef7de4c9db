/* SPDX-License-Identifier: BSD-3-Clause */
/* The connections of a relay to its server, which outlast a restart of that server. */
#ifndef REDOUBT_ADMIN_RELAY_UPSTREAM_H
#define REDOUBT_ADMIN_RELAY_UPSTREAM_H

#include "admin/relay/export.h"
#include "admin/relay/request.h"

#define UPSTREAM_CONNECTIONS_MAX 16U

struct upstream_options {
    const char *uri;
    const char *export_name; /* NULL for that of the URI */
    unsigned connections;
    uint64_t patience_ms;     /* how long an outage may last */
    const char *abandon_file; /* while it exists, hardly any outage is waited out; may be NULL */
    const char *failure_file; /* gets the reason for giving up; may be NULL */
};

/* What the export was like at the first connection. */
struct upstream_traits {
    struct export_identity identity;
    uint64_t size;
    bool writable, can_trim, can_zero, can_fua, can_extents;
};

struct upstream;

/* `options` must outlive it. */
int upstream_open(const struct upstream_options *options, struct upstream **upstream,
                  struct problem *problem);
const struct upstream_traits *upstream_traits(const struct upstream *upstream);

/* Starts the thread that reconnects: once, after any fork and before any request. */
int upstream_start(struct upstream *upstream);

/* From any thread. Waits through an outage; after giving up, every request gets -EIO. */
int upstream_request(struct upstream *upstream, const struct request *request);

/* Flushes first. No request may be under way. */
void upstream_close(struct upstream *upstream);

#endif
