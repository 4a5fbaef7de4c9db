/* SPDX-License-Identifier: BSD-3-Clause */
/* Brings a replica up to date, and checks it. Either side may be at the far end of a link. */
#ifndef REDOUBT_ADMIN_REMOTE_REPLICATE_H
#define REDOUBT_ADMIN_REMOTE_REPLICATE_H

#include "admin/remote/peer.h"

/* Among the snapshots that are newer than the last common one. */
enum selection {
    SELECT_ALL,
    SELECT_LOCKED, /* and the newest */
    SELECT_NEWEST,
    SELECT_NONE,
};

struct replication {
    struct peer *source, *replica;
    const char *source_path;     /* NULL unless the source is a volume on this machine */
    const char *replica_address; /* names the hold on the source */
    const char *replica_label;   /* what status calls it */
    bool disks_take_turns;       /* whichever replica is at that address has a hold of its own */
    bool from_bucket, to_bucket;
    bool pulls;   /* from another machine, which has no say in the replica's terms */
    bool dry_run; /* only measures what it would send */
    enum selection selection;
    const char *const *names; /* to send as well, however old; NULL after the last, or NULL */
    const char *lock_name;    /* to send, and then to lock there; may be NULL */
    uint64_t lock_ms;
    uint64_t rate;       /* bytes a second; 0 for no limit */
    uint64_t max_lag_ms; /* how far behind both ends let it fall from now on; 0 leaves that */

    void (*notice)(const char *text);
    void (*sent)(const json_t *entry); /* as each snapshot has arrived; may be NULL */
};

/*
 * Adds to `report` what was done, even on failure: sent, bytes, pruned, common, held, locked,
 * lock_refused, lost_bytes, replica_damaged and finished. Damage does not stop it, but it then ends
 * with -EBADMSG, as does every run until a scrub has found the replica whole.
 */
int replicate(const struct replication *replication, json_t *report, struct problem *problem);

/*
 * Reads the whole replica back and checks it with the source's key. Adds `verified` to `report`.
 * -EBADMSG if it is damaged or holds a forgery.
 */
int replica_verify(const struct replication *replication, json_t *report, struct problem *problem);

#endif
