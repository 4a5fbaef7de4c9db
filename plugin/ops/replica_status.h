/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of the status that are about replication. docs/reference/replication.md has them. */
#ifndef REDOUBT_OPS_REPLICA_STATUS_H
#define REDOUBT_OPS_REPLICA_STATUS_H

#include "ops/operation.h"

/*
 * An array with an object for each replica, whose `warning` is null if it is in order.
 * `max_lag_ms`, unless 0, stands in for each replica's own.
 */
json_t *replicas_describe(const struct call *call, const struct volume_status *status,
                          uint64_t max_lag_ms);

/* Of a volume that is a replica: lock_ms, keep_ms, max_lag_ms, and silent_ms since its last run. */
json_t *own_terms_describe(struct volume *volume, const struct volume_status *status,
                           uint64_t max_lag_ms);

/* The age of the first snapshot after that generation, or 0 if there is none. */
uint64_t lag_after(struct volume *volume, const struct volume_status *status, uint64_t generation);

/* The age of the newest snapshot, or else of the volume. */
uint64_t newest_snapshot_age(struct volume *volume, const struct volume_status *status);

#endif
