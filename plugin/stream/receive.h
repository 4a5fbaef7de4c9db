/* SPDX-License-Identifier: BSD-3-Clause */
/* Adds the snapshot in a stream to a replica. Needs no key and no thread, and trusts no sender. */
#ifndef REDOUBT_STREAM_RECEIVE_H
#define REDOUBT_STREAM_RECEIVE_H

#include "stream/stream_losses.h"
#include "volume/progress.h"

/* The replica's side chooses these. */
struct receive_request {
    uint64_t lock_ms; /* from arrival */
    struct version_notes notes;
    struct losses *losses; /* counts what the sender had lost; may be NULL */
};

/*
 * Reads one stream and not a byte more. The snapshot shows only once its digest matches. If the
 * stream breaks off, what has arrived is kept for one that resumes at the incoming snapshot's
 * cursor; any stream that starts at block 0 discards it. `progress` and `made` may be NULL.
 *   -ENODATA  the source is empty        -EPIPE   truncated
 *   -EPROTO   damaged or edited          -EXDEV   of another volume
 *   -EEXIST   the name or id is taken    -ENOENT  no such base, or nothing to resume
 *   -EROFS    not a replica              -ENOSPC  full
 *   -EBADMSG  the replica's own copy of the base is damaged
 */
int stream_receive(struct volume *volume, const struct stream_source *source,
                   const struct receive_request *request, const struct progress *progress,
                   struct version_info *made, struct problem *problem);

/* -EROFS unless the volume is a replica, or -EXDEV unless it is of `volume_id`, if that is given.
 */
int replica_check(struct volume *volume, const uint8_t *volume_id, struct problem *problem);

/* Frees what deleted snapshots hold. A scrub only puts that off, and must not stop a backup. */
int replica_free_deleted(struct volume *volume, struct problem *problem);

/* Gives up a snapshot that has partly arrived, if there is one, and frees its space. */
int replica_discard_incoming(struct volume *volume, struct problem *problem);

#endif
