/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The server's side of leases. A connection to NAME/lease is served only while it holds the lease
 * of its head. Any other connection needs none, but ends the lease before its first change.
 */
#ifndef REDOUBT_NBDKIT_LEASES_H
#define REDOUBT_NBDKIT_LEASES_H

#include "common/lease_sector.h"
#include "volume/open_volume.h"

struct leased_head;

/* A connection's part. Start it as {0}, but for `by_lease`. */
struct lease_user {
    bool by_lease;
    struct leased_head *head; /* NULL if the connection cannot write */
    /* The head's gate guards these. */
    uint64_t writer, session;
    enum lease_standing standing; /* the answer to its last claim */
};

int leases_join(struct lease_user *user, struct open_volume *opened, struct version_id head);
void leases_part(struct lease_user *user); /* also if it never joined */

/* The rest need the volume entered. -ENOLCK says that the connection does not hold the lease. */

/* Around each request. Until leases_leave, the lease stays with whoever has it. */
int leases_enter(struct lease_user *user, struct volume *volume, bool changes);
void leases_leave(struct lease_user *user);

/* A write and a read of the lease sector. */
int leases_obey(struct lease_user *user, struct volume *volume,
                const struct lease_message *message);
int leases_report(struct lease_user *user, struct volume *volume,
                  uint8_t sector[LEASE_SECTOR_BYTES]);

#endif
