/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A set of connections that were made together, and that all lead to the disk which the relay began
 * with. Starting one makes the server cut off those of the session before. The caller locks.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_RELAY_SESSION_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_RELAY_SESSION_H

#include "admin/fileserver/relay/buffers.h"
#include "admin/fileserver/relay/lease_client.h"
#include "admin/fileserver/relay/request.h"

#define RELAY_REQUESTS 8U /* side by side, each on a connection: nbdkit may take one at a time */
#define RELAY_CONNECTIONS (RELAY_REQUESTS + 1) /* the relay's own requests must find one free */
#define RELAY_CONNECTIONS_MAX 16U
#define RELAY_SHARED_BYTES_MIN 16384U /* less is as fast through the socket */

/* What the export was like at the first connection. */
struct export_traits {
    struct export_identity identity;
    _Atomic uint64_t size; /* but this rises when the volume grows */
    bool writable, can_trim, can_zero, can_fua, can_multi_conn;
};

struct relay_session {
    struct export_address address;
    const struct board *board;
    struct buffers *buffers;
    atomic_bool shares_buffers; /* the server has mapped them, for every connection */
    struct export_traits traits;
    unsigned wanted;
    uint64_t writer, number; /* `writer` is 0 without a lease */
    struct nbd_handle *idle[RELAY_CONNECTIONS_MAX];
    unsigned idle_count;
};

/* Needs `address`, `board`, `buffers` and `wanted`. Takes the lease if the export has one. */
int relay_session_begin(struct relay_session *session, struct problem *problem);

/* Whether a lost connection can be replaced at all. */
bool relay_session_can_resume(const struct relay_session *session);

/*
 * Replaces all connections, provided that the volume holds the changes up to `flushed` and nobody
 * else's. `final` gets the reason if trying again is pointless.
 */
int relay_session_resume(struct relay_session *session, uint64_t flushed, enum loss_cause *final,
                         struct problem *problem);

/*
 * A connection keeps the size that it began with, so a volume that has grown needs new ones. They
 * join the present session: nothing is cut off, and if a step fails the old ones go on.
 */
struct successors {
    struct nbd_handle *list[RELAY_CONNECTIONS_MAX];
    unsigned count;
    uint64_t size;
};

/* While requests go on. Start `next` as {0}. */
int successors_connect(const struct relay_session *session, struct successors *next,
                       struct problem *problem);
/* While none is under way. On success `next` has the old connections. */
int successors_take_over(struct relay_session *session, struct successors *next, uint64_t flushed,
                         struct problem *problem);
void successors_disconnect(struct successors *next); /* due in any case */

void relay_session_end(struct relay_session *session);

/* On any of its connections, without the lock. `mark` counts the changes acknowledged so far. */
int relay_session_send(const struct relay_session *session, struct nbd_handle *nbd,
                       const struct nbd_request *request, uint64_t mark);

#endif
