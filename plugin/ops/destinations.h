/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a volume knows of its replicas: a record for each holder, in the file VOL.replicas. That
 * works without the key and on a full volume. If the file is lost, the holds still show each
 * replica and how far it has come, and the next run names it again.
 *
 * A record has `holder` and `destination`, and as far as known: `generation`, `snapshot` and
 * `snapshot_ms` of the last common snapshot; `mount`, `same_filesystem`, `max_lag_ms`, `runs`,
 * `success_ms` and `error`; and the replica's own word on its `lock_ms`, `keep_ms`, `room_bytes`,
 * `short_of_space` and `days_left`; for a bucket, `shortest_keep_ms`, `locked_until_ms` and, until
 * it is verified, `lapsed_ms`.
 */
#ifndef REDOUBT_OPS_DESTINATIONS_H
#define REDOUBT_OPS_DESTINATIONS_H

#include "ops/operation.h"

#define DESTINATIONS_MAX 64

/* An array, in the order of their last use. */
json_t *destinations_load(const struct call *call);

/* Whether two holders differ at most in which disk has its turn. */
bool same_destination(uint64_t holder, uint64_t other);

/* The last one that was used at that holder's destination, or NULL. Borrowed. */
json_t *destinations_latest(const json_t *records, uint64_t holder);

/* Loads the records, and stores what `edit` leaves of them, with other editors shut out. */
int destinations_edit(struct call *call, void (*edit)(json_t *records, void *context),
                      void *context);

/* Drops the records of that holder's destination, or with 0 all. Release their holds first. */
int destinations_forget(struct call *call, uint64_t holder);

#endif
