/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A set of connections that were made together, and that all lead to the disk which the relay began
 * with. Starting one makes the server cut off those of the session before. The caller locks.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_RELAY_SESSION_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_RELAY_SESSION_H

#include "admin/fileserver/relay/lease_client.h"

#define RELAY_CONNECTIONS_MAX 16U

/* What the export was like at the first connection. */
struct export_traits {
    struct export_identity identity;
    uint64_t size;
    bool writable, can_trim, can_zero, can_fua, can_extents, can_multi_conn;
};

struct relay_session {
    struct export_address address;
    const struct board *board;
    struct export_traits traits;
    unsigned wanted;
    uint64_t writer, number; /* `writer` is 0 without a lease */
    struct nbd_handle *idle[RELAY_CONNECTIONS_MAX];
    unsigned idle_count;
};

/* Needs `address`, `board` and `wanted`. Takes the lease if the export has one. */
int relay_session_begin(struct relay_session *session, struct problem *problem);

/* Whether a lost connection can be replaced at all. */
bool relay_session_can_resume(const struct relay_session *session);

/*
 * Replaces all connections, provided that the volume holds the changes up to `flushed` and nobody
 * else's. `final` gets the reason if trying again is pointless.
 */
int relay_session_resume(struct relay_session *session, uint64_t flushed, enum loss_cause *final,
                         struct problem *problem);

void relay_session_end(struct relay_session *session);

/* On any of its connections, without the lock. `mark` counts the changes acknowledged so far. */
int relay_session_flush(const struct relay_session *session, struct nbd_handle *nbd, uint64_t mark);

#endif
