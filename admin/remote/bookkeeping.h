/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a run of replication leaves on record at both ends, and what it learns from earlier runs.
 * A far end of an earlier release keeps no records, and the run goes on without.
 */
#ifndef REDOUBT_ADMIN_REMOTE_BOOKKEEPING_H
#define REDOUBT_ADMIN_REMOTE_BOOKKEEPING_H

#include "admin/remote/replicate.h"

/*
 * Before anything is made or sent: -ENOMEDIUM if the replica's disk is not mounted. Adds to
 * `facts`, an object, which the next two take.
 */
int bookkeeping_begin(const struct replication *job, json_t *facts, struct problem *problem);

/* How far that holder's replica has come. `common` may be NULL. */
void bookkeeping_note(const struct replication *job, uint64_t holder, const char *common,
                      json_t *facts, bool finished);

/* Tells the replica that it is up to date, and adds its answer to `facts`. */
int bookkeeping_settle(const struct replication *job, json_t *facts, json_t *pruned,
                       struct problem *problem);

/* Has a bucket renew its locks and prune, if that is due. `common` is a fingerprint, or NULL. */
int bookkeeping_renew(const struct replication *job, const char *common, json_t *facts,
                      json_t *pruned, struct problem *problem);

/* For bucket_options, with the replication as `context`: a long run has renewed the locks. */
void bookkeeping_renewed(void *context, int64_t until_ms);

/* For any failure once the source is open. */
void bookkeeping_failure(const struct replication *job, const struct problem *problem);

/* A bucket whose locks had run out is above suspicion again. */
void bookkeeping_verified(const struct replication *job);

#endif
