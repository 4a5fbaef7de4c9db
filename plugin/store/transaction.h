/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Changes to the catalog and the superblock. Each is made at a checkpoint's freeze, with the lock
 * held from its checks to that freeze, and is acknowledged when the checkpoint is durable.
 */
#ifndef REDOUBT_STORE_TRANSACTION_H
#define REDOUBT_STORE_TRANSACTION_H

#include "store/head.h"
#include "store/reserve.h"

struct transaction {
    enum urgency urgency;
    bool superblock_only; /* and so it needs no space */
    /* May be NULL. Refuses, in words, or lets it through; changes nothing. */
    int (*check)(struct volume *volume, void *argument, struct problem *problem);
    /* A failure here leaves memory half changed, so it makes the volume read-only. */
    int (*apply)(struct volume *volume, void *argument);
};

/* Called without the lock. */
int transaction_run(struct volume *volume, const struct transaction *transaction, void *argument,
                    struct problem *problem);

/* Waits until `pages` fit and no checkpoint is running. */
int transaction_wait(struct volume *volume, enum urgency urgency, uint64_t pages);

/* The record of a version of that kind, or the reason in words. */
int record_fetch(struct volume *volume, struct version_id id, enum version_kind kind,
                 struct record *record, struct problem *problem);

/* Checks that changes share. A name's check includes room in the catalog. */
int transaction_check_slots(const struct volume *volume, uint32_t needed, struct problem *problem);
int transaction_check_name(struct volume *volume, enum version_kind kind, const char *name,
                           struct problem *problem);
int snapshot_check_lock(uint64_t lock_ms, struct problem *problem);
int snapshot_check_request(struct volume *volume, const struct snapshot_request *request,
                           struct problem *problem);
int snapshot_fetch_authentic(struct volume *volume, struct version_id id, struct record *record,
                             struct problem *problem);

/* Starts a snapshot's life here: its arrival, lock and notes. */
void snapshot_arrive(struct volume *volume, const struct snapshot_request *request,
                     struct record *record);

/*
 * Puts a new version between a head and its parent, with the head's contents: a snapshot, or
 * without a request a hidden one.
 */
int head_snapshot(struct volume *volume, struct head *head, const struct snapshot_request *request,
                  struct version_id *made);

/* Starts a head from a snapshot, or from nothing if `parent` is SLOT_NONE. `record` has the rest.
 */
int head_start(struct volume *volume, uint32_t parent, struct record *record,
               struct version_id *id);

/* Takes no more writes for a head, and gives its last record for the caller to change and put. */
int head_end(struct volume *volume, struct head *head, struct record *record);

/* Keeps the volume's head as a snapshot, and ends it. */
int head_retire(struct volume *volume, const struct snapshot_request *request);

#endif
