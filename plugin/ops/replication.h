/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the operations of replication share. Arguments that are a replica's own
 * business, such as its locks, are filled in by remote/role_filter.c and never by the far end of a
 * link.
 */
#ifndef REDOUBT_OPS_REPLICATION_H
#define REDOUBT_OPS_REPLICATION_H

#include "ops/operation.h"
#include "store/api/transfer.h"

#include <string.h>

#define ROLES_PEER (ROLE_RECEIVER | ROLE_SENDER)

/* A replica holds the snapshot that arrived last under this number. */
#define HOLDER_ARRIVAL ((uint64_t)1)

/*
 * Every other holder stands for a destination. The low bits tell apart the disks that take turns
 * at one path, and the rest is a hash of its address.
 */
#define HOLDER_DISK_BITS 24
uint64_t holder_for(const char *address, uint64_t disk);

/* Leaves `holder` with holds on these snapshots, and on no others. */
int move_holds(struct volume *volume, uint64_t holder, const struct version_id *snapshots,
               size_t count, struct problem *problem);

/* Releases the holds of each holder whose bits under `mask` are those of `holder`. */
int release_holds(struct volume *volume, uint64_t holder, uint64_t mask, unsigned *released,
                  struct problem *problem);

/* Deletes what `keep_ms` no longer covers, and adds the names to `pruned`. */
int prune_replica(struct volume *volume, uint64_t keep_ms, bool dry_run, json_t *pruned,
                  struct problem *problem);

/* What a replica's own side gives for a run. For the rest, the replica remembers its terms. */
#define TERM_NOT_GIVEN (-1)
struct asked_terms {
    json_int_t lock_ms, keep_ms;
};

struct replica_terms;

/* Decides the terms for a stream. Only a new replica stores them yet: the stream may be refused. */
int terms_before_stream(struct call *call, const struct asked_terms *asked,
                        struct replica_terms *terms);

/* Stores them, and that the replica is up to date. A `max_lag_ms` of 0 leaves that as it is. */
int terms_after_run(struct call *call, const struct asked_terms *asked, uint64_t max_lag_ms,
                    struct replica_terms *terms);

/* The most snapshots that a part of replica.list may be asked for. Their names fit one request. */
#define LIST_PART_MAX 128

/* Tells snapshots apart across machines: a hash of the whole record. */
#define FINGERPRINT_BYTES 16
json_t *fingerprint_of(const struct snapshot_record *record);

struct key_links;
struct losses;
bool key_links_from_text(const char *text, struct key_links *links); /* hexadecimal */
json_t *describe_lost_ranges(const struct losses *losses);

/* Once a replica has been promoted, its former sender may read it no more. */
int check_reader(struct call *call);

/* Shuts out other streams, each of which would discard what the one before has stored. */
int claim_receiving(struct call *call);
void release_receiving(struct call *call);

/* Whether an operation with a stream writes it, rather than reads it. */
static inline bool operation_sends(const char *name)
{
    return strcmp(name, "replica.send") == 0 || strcmp(name, "replica.send_part") == 0 ||
           strcmp(name, "replica.excerpt") == 0;
}

/* A version by the kind and name that a scrub's report gives it. */
int find_reported_version(struct call *call, const char *kind, const char *name,
                          struct version_info *info);

/* Any snapshot that has the part, by its digest; `name` is merely the likeliest. -ENOMSG if none.
 */
int find_part(struct call *call, const char *name, const struct map_part *part,
              struct version_id *snapshot);

/* Adds the members "keyslots", "key_table" and "key_links" to the reply. */
int reply_replica_keys(struct call *call);
/* Reads the first two. Release 1.0.0 gives no table. False if either is malformed. */
bool keyslots_from_members(const json_t *object, struct keyslots *keyslots);

#endif
